from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import eventually

POLICY = """
rules:
  - {id: reads, when: 'tool == "read"', then: pass}
  - {id: noted, when: 'tool == "note"', then: alert}
  - {id: never, when: 'tool == "wipe"', then: deny}
  - {id: rogue, when: 'tool == "escape"', then: collapse}
"""


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.agent()


def act(agent, tool, headers=None, **args):
    return agent.post("/actions", {"tool": tool, "args": args}, headers)


def decide(vigil, action, outcome):
    return vigil.post(f"/actions/{action['action_id']}/review", {"outcome": outcome})


def events(vigil):
    found = [(event["event"], event["data"]) for event in reversed(vigil.items("/events"))]
    return [(name, data) for name, data in found if name != "policy.changed"]


@pytest.mark.parametrize(
    ("tool", "status", "allowed", "bii", "event"),
    [
        ("read", "pass", True, 1.0, None),
        ("note", "alert", True, 0.95, "gate.alert"),
        ("pay", "hold", False, 1.0, "gate.hold"),
        ("wipe", "deny", False, 0.95, "gate.alert"),
        ("escape", "collapse", False, 1.0, "gate.collapse"),
    ],
)
def test_each_verdict_has_its_answer_and_event(vigil, agent, tool, status, allowed, bii, event):
    answer = act(agent, tool)

    assert (answer["gate_status"], answer["allowed"], answer["bii"]) == (status, allowed, bii)
    assert [(name, data["gate_status"]) for name, data in events(vigil)] == (
        [(event, status)] if event else []
    )
    assert f'"tool":"{tool}"' in vigil.get(f"/ledger/{answer['ledger_seq']}")["entry"]


def test_alerts_cost_at_most_three_tenths_and_fade_but_passes_earn_nothing(vigil, agent):
    scores = [act(agent, "note")["bii"] for _ in range(8)]
    after_pass = act(agent, "read")["bii"]
    vigil.advance("1h")

    assert scores == [0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.7, 0.7]
    assert after_pass == 0.7
    assert vigil.get("/agents/assistant")["bii"] == 0.8


def test_a_rejection_costs_a_quarter_and_is_listed_behind_the_score(vigil, agent):
    held = act(agent, "pay")
    decide(vigil, held, "rejected")
    vigil.advance("48h")
    shown = vigil.get("/agents/assistant")

    assert shown["bii"] == 0.94
    assert [(mark["kind"], mark["action_id"], mark["bii"]) for mark in shown["entries"]] == [
        ("rejection", held["action_id"], 0.75)
    ]


def test_rules_see_the_true_score_however_many_calls_race(vigil, agent):
    vigil.put("/policy", "{default: alert, rules: [{id: low, when: bii < 0.82, then: deny}]}")
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda n: act(agent, "note", n=n), range(20)))

    assert sum(answer["allowed"] for answer in answers) == 4


def test_todays_deny_beats_a_release_and_a_hold_beats_todays_pass(vigil, agent):
    released, pending = act(agent, "pay"), act(agent, "mail")
    decide(vigil, released, "released")
    vigil.put("/policy", "{default: pass, rules: [{id: stop, when: tool == 'pay', then: deny}]}")

    assert act(agent, "pay")["gate_status"] == "deny"
    assert act(agent, "mail")["action_id"] == pending["action_id"]


def test_a_collapse_rejects_holds_voids_releases_and_outlives_a_restart(vigil, agent):
    decide(vigil, act(agent, "pay", n=1), "released")
    pending = act(agent, "pay", n=2)
    act(agent, "escape")
    vigil.restart()
    afterwards = [act(agent, "read"), act(agent, "pay", n=1), act(agent, "escape")]

    assert {(one["gate_status"], one["allowed"]) for one in afterwards} == {("collapse", False)}
    (collapse, _), (rejection, data) = events(vigil)[3:]
    assert (collapse, rejection) == ("gate.collapse", "review.rejected")
    assert (data["action_id"], data["reviewer"]) == (pending["action_id"], "vigil:collapse")

    assert vigil.post("/agents/assistant/restore", {"note": "Fixed."})["state"] == "active"
    assert act(agent, "read")["allowed"]
    assert act(agent, "pay", n=1)["review"] == "pending"


def test_an_admin_collapses_once_and_restoring_resets_the_score(vigil):
    agent = vigil.agent("team/{a} b")
    vigil.put("/policy", "default: alert")
    act(agent, "note")
    path = "/agents/team%2F%7Ba%7D%20b"
    for _ in range(2):
        assert vigil.post(f"{path}/collapse", {"note": "Odd."})["state"] == "collapsed"

    [_, (name, data)] = events(vigil)
    assert name == "gate.collapse" and "Odd." in data["reason"]
    assert vigil.get(f"/actions/{data['action_id']}")["gate_status"] == "collapse"
    assert vigil.post(f"{path}/restore")["bii"] == 1.0
    assert vigil.request("POST", "/agents/mistyped/collapse").status == 404


def test_a_collapse_too_large_for_one_commit_still_rejects_every_hold(vigil, agent, monkeypatch):
    for n in range(12):
        act(agent, "pay", n=n)
    monkeypatch.setattr("vigil.db.tx._FULL_LOAD", 3)
    vigil.post("/agents/assistant/collapse")
    vigil.post("/agents/assistant/restore")

    eventually(lambda: vigil.get("/agents/assistant")["open_holds"] == 0)
    reviewers = [data["reviewer"] for name, data in events(vigil) if name == "review.rejected"]
    assert reviewers == ["vigil:collapse"] * 12


def test_an_agent_with_too_many_open_holds_is_denied(vigil, agent):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: act(agent, "pay", n=n), range(1003)))

    assert sorted(one["gate_status"] for one in answers) == ["deny"] * 3 + ["hold"] * 1000


def test_an_idempotency_key_repeats_only_a_grant_and_only_for_a_minute(vigil, agent):
    key = {"Idempotency-Key": "call-1"}
    decide(vigil, act(agent, "pay", key), "released")
    granted = act(agent, "pay", key)

    assert granted["allowed"] and act(agent, "pay", key) == granted
    assert agent.request("POST", "/actions", {"tool": "mail", "args": {}}, key).status == 409
    vigil.advance("61s")
    assert not act(agent, "pay", key)["allowed"]


def test_an_idempotency_key_repeats_nothing_after_a_collapse(vigil, agent):
    key = {"Idempotency-Key": "call-1"}
    decide(vigil, act(agent, "pay"), "released")
    assert act(agent, "pay", key)["allowed"]

    vigil.post("/agents/assistant/collapse")
    assert not act(agent, "pay", key)["allowed"]
    vigil.post("/agents/assistant/restore")
    assert not act(agent, "pay", key)["allowed"]


def test_a_misspelt_variable_refuses_the_policy_and_keeps_the_old_one(vigil, agent):
    before = vigil.get("/policy")
    reply = vigil.request("PUT", "/policy", "rules: [{id: typo, when: tol == 'x', then: pass}]")

    assert reply.status == 422 and "typo" in reply.message
    assert vigil.get("/policy") == before


def test_every_version_of_the_policy_stays_readable(vigil, agent):
    first = vigil.get("/policy")["policy_digest"]
    second = vigil.put("/policy", {"default": "deny"})["policy_digest"]
    vigil.restart()

    assert vigil.get(f"/policy?digest={first}")["source"] == POLICY
    assert [one["policy_digest"] for one in vigil.items("/policy/versions")] == [second, first]
    assert act(agent, "read")["policy_digest"] == second


def test_a_policy_that_holds_everything_is_not_taken_for_no_policy(vigil):
    agent = vigil.agent()
    unset = act(agent, "first")
    vigil.put("/policy", "default: hold")
    vigil.restart()
    chosen = act(agent, "second")

    assert "no policy" in unset["reason"] and "no policy" not in chosen["reason"]
    assert unset["policy_digest"] != chosen["policy_digest"]

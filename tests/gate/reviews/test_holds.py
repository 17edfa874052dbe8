from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import eventually

PAYMENT = {"tool": "send_money", "args": {"to": "stranger", "amount": 5}}


@pytest.fixture
def agent(vigil):
    return vigil.agent()


def review(api, action, outcome, **more):
    path = f"/actions/{action['action_id']}/review"
    return api.request("POST", path, {"outcome": outcome, **more})


def test_a_hold_and_its_release_reach_the_receiver_with_the_contracts_fields(
    vigil, agent, receiver
):
    vigil.webhook(receiver.url)
    held = agent.post("/actions", PAYMENT)
    [hold] = receiver.wait_for(1)
    review(vigil.new_key("review", name="on-call"), held, "released", note="Checked.")
    release = receiver.wait_for(2)[1]

    assert (held["allowed"], held["gate_status"], held["review"]) == (False, "hold", "pending")
    assert list(hold.json) == ["id", "event", "org", "created_at", "data"]
    assert (hold.json["event"], hold.json["org"]) == ("gate.hold", "acme")
    assert list(hold.json["data"].items()) == [
        ("agent_id", "assistant"),
        ("action_id", held["action_id"]),
        ("event_id", 1),
        ("gate_status", "hold"),
        ("bii", 1.0),
        ("reason", held["reason"]),
        ("policy_digest", held["policy_digest"]),
        ("ledger_seq", held["ledger_seq"]),
    ]
    assert release.json["data"] == hold.json["data"] | {
        "event_id": 2,
        "ledger_seq": held["ledger_seq"] + 2,
        "reason": "Checked.",
        "outcome": "released",
        "reviewer": "on-call",
    }
    assert b"stranger" not in hold.body + release.body


def test_the_same_action_in_any_key_order_joins_its_hold(vigil, agent):
    held = agent.post("/actions", PAYMENT)
    again = agent.post("/actions", {"args": {"amount": 5, "to": "stranger"}, "tool": "send_money"})

    assert again == held
    assert len(vigil.items("/events")) == 1


def test_a_release_sent_many_times_at_once_is_allowed_once(vigil, agent):
    held = agent.post("/actions", PAYMENT)
    review(vigil, held, "released")
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda _: agent.post("/actions", PAYMENT), range(16)))

    assert [one["action_id"] for one in answers if one["allowed"]] == [held["action_id"]]
    assert len({one["action_id"] for one in answers if not one["allowed"]}) == 1
    shown = vigil.get(f"/actions/{held['action_id']}")
    assert shown["used_at"] and "allowed" not in shown


@pytest.mark.parametrize(
    ("released", "other"),
    [
        ('"tool":"a","args":{"n":1}', '"tool":"b","args":{"n":1}'),
        ('"tool":"a","args":{"n":1}', '"tool":"a","args":{"n":"1"}'),
        ('"tool":"a","args":{"n":1}', '"tool":"a","args":{"n":true}'),
        ('"tool":"a","args":{"n":1}', '"tool":"a","args":{"n":1},"context":{"cwd":"/"}'),
        ('"tool":"a","args":{"n":9007199254740992}', '"tool":"a","args":{"n":9007199254740993}'),
        (f'"tool":"a","args":{{"n":{10**30}}}', f'"tool":"a","args":{{"n":{10**30 + 1}}}'),
        ('"tool":"a","args":{"n":0.1}', '"tool":"a","args":{"n":0.10000000000000000001}'),
    ],
)
def test_a_release_covers_no_other_action(vigil, agent, released, other):
    held = agent.post("/actions", f"{{{released}}}")
    review(vigil, held, "released")

    assert not vigil.agent("other").post("/actions", f"{{{released}}}")["allowed"]
    different = agent.post("/actions", f"{{{other}}}")
    assert not different["allowed"] and different["action_id"] != held["action_id"]
    assert agent.post("/actions", f"{{{released}}}")["allowed"]


def test_a_rejection_stands_until_the_hold_expires(vigil, agent):
    held = agent.post("/actions", PAYMENT)
    review(vigil, held, "rejected", note="Unknown payee.")
    refused = agent.post("/actions", PAYMENT)
    vigil.advance("1h")
    anew = agent.post("/actions", PAYMENT)

    assert (refused["action_id"], refused["review"]) == (held["action_id"], "rejected")
    assert not refused["allowed"] and "Unknown payee." in refused["reason"]
    assert anew["review"] == "pending" and anew["action_id"] != held["action_id"]


def test_of_racing_verdicts_one_wins(vigil, agent):
    held = agent.post("/actions", PAYMENT)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda to: review(vigil, held, to), ["released", "rejected"] * 4))

    assert sorted(reply.status for reply in replies) == [200] + [409] * 7
    assert len(vigil.items("/events")) == 2


def test_an_escalation_gives_a_fresh_timeout_and_needs_someone_else(vigil, agent):
    first, second = vigil.new_key("review"), vigil.new_key("review")
    held = agent.post("/actions", PAYMENT)
    vigil.advance("50m")
    assert review(first, held, "escalated").json["review"] == "escalated"
    vigil.advance("50m")

    assert review(second, held, "escalated").status == 409
    assert review(first, held, "released").status == 403
    assert review(second, held, "released").status == 200


def test_a_hold_that_nobody_decides_is_rejected(vigil, agent, receiver):
    vigil.webhook(receiver.url, ["review.rejected"])
    held = agent.post("/actions", PAYMENT)
    vigil.advance("1h")

    assert review(vigil, held, "released").status == 409
    data = receiver.wait_for(1)[0].json["data"]
    assert (data["reviewer"], data["bii"]) == ("vigil:timeout", 1.0)
    assert vigil.get("/agents/assistant")["open_holds"] == 0


def test_an_unused_release_lapses(vigil, agent):
    held = agent.post("/actions", PAYMENT)
    review(vigil, held, "released")
    vigil.advance("1h")

    assert agent.post("/actions", PAYMENT)["review"] == "pending"


@pytest.mark.parametrize("outcome", ["released", "rejected", "timeout"])
def test_a_waiter_is_answered_with_the_verdict(vigil, agent, outcome):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(agent.post, "/actions", PAYMENT | {"wait": 60})
        [held] = eventually(lambda: vigil.items("/actions?review=pending"))
        if outcome == "timeout":
            vigil.advance("1h")
        else:
            review(vigil, held, outcome)
        answer = waiting.result()

    assert answer["action_id"] == held["action_id"]
    assert answer["review"] == ("released" if outcome == "released" else "rejected")
    assert answer["allowed"] == (outcome == "released")


def test_an_action_that_was_not_held_takes_no_review(vigil, agent):
    vigil.put("/policy", "default: pass")

    assert review(vigil, agent.post("/actions", PAYMENT), "rejected").status == 409
    assert review(vigil, {"action_id": 99}, "rejected").status == 404

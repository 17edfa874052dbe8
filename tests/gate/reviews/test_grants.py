import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api
from tests.support.grants import POLICY, entries, give, review, shell_call, submit
from tests.support.waiting import eventually

COMMENT, ANOTHER = "gh pr comment 7 -b first", "gh pr comment 7 -b second"


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.agent()


def action(api, answer):
    return api.get(f"/actions/{answer['action_id']}")


def test_the_reviewer_reads_the_offer_and_each_use_is_on_the_record(vigil, agent):
    reviewer = vigil.new_key("review", name="on-call")
    held = submit(agent, f"ls && {COMMENT}")
    assert action(reviewer, held)["grant_offer"] == {
        "agent_id": "assistant",
        "conversation_id": "first",
        "covers": [
            {
                "policy": "default",
                "policy_digest": held["policy_digest"],
                "rule": "comments",
                "text": "commenting on pull request 7",
            }
        ],
    }
    assert review(reviewer, held, grant="1h").json["grant_offer"] is None
    [grant] = reviewer.items("/grants")
    events = vigil.items("/events")

    used = submit(agent, ANOTHER)

    assert (used["allowed"], used["gate_status"], used["review"]) == (True, "hold", "released")
    assert (grant["text"], grant["conversation_id"]) == ("commenting on pull request 7", "first")
    shown = action(reviewer, used)
    assert used["action_id"] != held["action_id"] and shown["args"] == {"command": ANOTHER}
    assert (shown["reviewer"], shown["grant_ids"]) == ("on-call", [grant["id"]])
    [given], [entry] = entries(vigil, "grant.given"), entries(vigil, "grant.used")
    assert (given["by"], given["grant_id"], given["rule"]) == ("on-call", grant["id"], "comments")
    assert (entry["seq"], entry["action_id"]) == (used["ledger_seq"], used["action_id"])
    assert entry["grant_ids"] == [grant["id"]] and entry["args_sha256"]
    assert vigil.items("/events") == events
    assert vigil.get("/agents/assistant")["open_holds"] == 0
    assert review(reviewer, used, "rejected").status == 409


def test_a_grant_covers_one_org_agent_conversation_rule_and_text(vigil, agent):
    twin = "  - {id: twin, when: 'command.program == \"hub\"', then: hold, grant: '\"%s\"'}\n"
    policy = POLICY + twin % "commenting on pull request 7"
    other_org = vigil.new_org("other")
    for org in (vigil, other_org):
        org.put("/policy", policy)
    [grant] = give(vigil, agent, COMMENT, "5")

    assert submit(agent, ANOTHER, "5")["allowed"]
    assert not submit(other_org.agent(), ANOTHER, "5")["allowed"]
    assert not submit(vigil.agent("other"), ANOTHER, "5")["allowed"]
    for conversation in ("6", 5, "", None, ["5"]):
        assert not submit(agent, ANOTHER, conversation)["allowed"]
    assert not submit(agent, "hub", "5")["allowed"]
    assert not submit(agent, "gh pr comment 8", "5")["allowed"]
    assert other_org.items("/grants") == []
    assert other_org.request("DELETE", f"/grants/{grant['id']}").status == 404


def test_a_grant_without_a_conversation_covers_only_calls_that_have_none(vigil, agent):
    give(vigil, agent, COMMENT, None)

    assert submit(agent, ANOTHER, None)["allowed"]
    for conversation in ("first", "", {}, False, "x" * 257):
        assert not submit(agent, ANOTHER, conversation)["allowed"]


def test_each_objection_needs_its_own_grant(vigil, agent):
    [comments] = give(vigil, agent, COMMENT)
    for rest in ("git push origin", "deploy", "gh pr comment 8", "git", "$X", "unknown"):
        assert submit(agent, f"{ANOTHER}; {rest}", can_ask=True)["review"] == "pending"
    assert submit(agent, f"{ANOTHER}; wipe")["gate_status"] == "deny"

    [make], [push] = give(vigil, agent, "make all"), give(vigil, agent, "git push origin")
    used = submit(agent, f"make test && git push origin main && {ANOTHER} && {COMMENT}")

    assert make["rule"] is None and used["allowed"]
    assert sorted(action(vigil, used)["grant_ids"]) == [comments["id"], make["id"], push["id"]]
    assert submit(agent, f"{ANOTHER}; escape")["gate_status"] == "collapse"


def test_a_release_gives_a_grant_for_each_text_and_none_for_the_rest(vigil, agent):
    command = f"{COMMENT}; {ANOTHER}; git push origin; deploy"
    grants = give(vigil, agent, command)

    assert sorted(one["text"] for one in grants) == [
        "commenting on pull request 7",
        "pushing to origin",
    ]
    assert not submit(agent, command)["allowed"]


def test_a_grant_covers_an_ask(vigil, agent):
    give(vigil, agent, "git push origin")

    assert submit(agent, "git push origin main", can_ask=True)["allowed"]
    assert submit(agent, "git push fork main", can_ask=True)["gate_status"] == "ask"


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("command", "conversation", "fields", "cause"),
    [
        ("deploy", "first", {}, "no grant is offered"),
        ("unknown", "first", {}, "no grant is offered"),
        ("gh pr comment", "first", {}, "no grant is offered"),
        ("gh", "first", {}, "no grant is offered"),
        (COMMENT, {"id": 1}, {}, "no grant is offered"),
        (COMMENT, "first", {"grant": "24h1ms"}, "at most 24h"),
        (COMMENT, "first", {"grant": "0s"}, "not a duration"),
        (COMMENT, "first", {"grant": ""}, "not a duration"),
        (COMMENT, "first", {"outcome": "rejected"}, "only a release"),
        (COMMENT, "first", {"outcome": "escalated"}, "only a release"),
    ],
)
def test_a_refused_grant_leaves_the_hold_open(vigil, agent, command, conversation, fields, cause):
    held = submit(agent, command, conversation)
    reply = review(vigil, held, **{"grant": "1h"} | fields)

    assert reply.status == 422 and cause in reply.message
    assert action(vigil, held)["review"] == "pending" and vigil.items("/grants") == []
    assert (action(vigil, held)["grant_offer"] is None) == (cause == "no grant is offered")


def test_a_hold_from_an_earlier_policy_offers_no_grant(vigil, agent):
    held = submit(agent, COMMENT)
    vigil.put("/policy", POLICY.replace("15m", "20m"))

    assert action(vigil, held)["grant_offer"] is None
    assert "policy has changed" in review(vigil, held, grant="1h").message
    assert review(vigil, held).status == 200


def test_a_rejected_call_stays_outside_every_grant_until_it_is_released(vigil, agent):
    review(vigil, submit(agent, ANOTHER), "rejected")
    give(vigil, agent, COMMENT)
    assert submit(agent, ANOTHER)["review"] == "rejected"
    vigil.advance("15m")

    held = submit(agent, ANOTHER)
    assert held["review"] == "pending"
    review(vigil, held)
    assert submit(agent, ANOTHER)["allowed"] and submit(agent, ANOTHER)["allowed"]


def test_a_grant_does_not_decide_an_open_hold(vigil, agent):
    escalated = submit(agent, ANOTHER)
    review(vigil, escalated, "escalated")
    give(vigil, agent, COMMENT)

    assert submit(agent, ANOTHER)["review"] == "escalated"
    assert review(vigil, escalated, grant="1h").status == 403


@pytest.mark.parametrize("cause", ["delete", "time", "collapse", "rule", "policy", "key"])
def test_an_ended_grant_never_comes_back(vigil, agent, cause):
    reviewer = vigil.new_key("review")
    [grant] = give(reviewer, agent, COMMENT, duration="24h")
    vigil.advance("23h")
    assert submit(agent, ANOTHER)["allowed"]
    match cause:
        case "delete":
            assert reviewer.delete(f"/grants/{grant['id']}")["text"] == grant["text"]
        case "time":
            vigil.advance("1h")
        case "collapse":
            vigil.post("/agents/assistant/collapse")
        case "rule":
            submit(agent, "escape")
        case "policy":
            vigil.put("/policy", "default: hold")
            vigil.put("/policy", POLICY)
        case "key":
            vigil.delete(f"/keys/{reviewer.get('/keys/self')['id']}")
    vigil.post("/agents/assistant/restore")

    assert submit(agent, ANOTHER)["review"] == "pending"
    assert vigil.items("/grants") == []
    assert vigil.request("DELETE", f"/grants/{grant['id']}").status == 404
    ended = [entry["grant_ids"] for entry in entries(vigil, "grants.ended")]
    assert ended == ([] if cause in ("time", "key") else [[grant["id"]]])


def test_a_grant_outlasts_a_restart_a_comment_and_what_happens_to_others(vigil, agent):
    give(vigil, agent, COMMENT)
    [other] = give(vigil, agent, "make")
    give(vigil, vigil.agent("other"), COMMENT)
    vigil.delete(f"/grants/{other['id']}")
    vigil.post("/agents/other/collapse")
    vigil.put("/policy", f"# The digest stays.\n{POLICY}")
    vigil.new_org("other").put("/policy", "default: hold")
    vigil.restart()

    assert submit(agent, ANOTHER)["allowed"]
    assert vigil.items("/grants?agent_id=other") == []


def test_a_second_grant_of_the_same_kind_replaces_the_first(vigil, agent):
    [first] = give(vigil, agent, COMMENT, duration="24h")
    [second] = give(vigil, agent, f"{COMMENT}; deploy")

    assert vigil.items("/grants") == [second]
    assert entries(vigil, "grant.given")[1]["replaces"] == first["id"]
    vigil.delete(f"/grants/{second['id']}")
    assert not submit(agent, ANOTHER)["allowed"]


def test_a_repeat_is_one_use_and_does_not_outlive_a_collapse(vigil, agent):
    give(vigil, agent, COMMENT)

    def repeat():
        return agent.post("/actions", shell_call(ANOTHER), {"Idempotency-Key": "call-1"})

    first = repeat()
    assert first["allowed"] and repeat() == first
    assert len(entries(vigil, "grant.used")) == 1
    vigil.post("/agents/assistant/collapse")
    assert repeat()["gate_status"] == "collapse"
    vigil.post("/agents/assistant/restore")
    assert repeat()["review"] == "pending"


def test_texts_reach_only_reviewers_and_are_erased_with_the_arguments(start_vigil, caplog):
    caplog.set_level("DEBUG")
    vigil = start_vigil(keep_args=60_000)
    vigil.put("/policy", POLICY)
    agent, reader = vigil.agent(), vigil.new_key("read")
    held = submit(agent, "gh pr comment SECRET", "SECRET")
    seen = [held, agent.items("/actions"), reader.items("/actions")]
    review(vigil, held, grant="1h")
    seen += [submit(agent, "gh pr comment SECRET -b x", "SECRET"), reader.items("/grants")]
    seen += [vigil.items("/ledger"), vigil.items("/events"), caplog.text]

    def stored(tx):
        return [tx.all(f"SELECT * FROM {table}") for table in ("actions", "holds", "grants")]

    assert "SECRET" not in json.dumps(seen) + str(vigil.call(vigil.services.db.read, stored))
    assert agent.request("GET", "/grants").status == 403
    assert reader.request("DELETE", f"/grants/{seen[4][0]['id']}").status == 403
    assert "SECRET" in json.dumps(vigil.items("/grants"))

    vigil.advance("2m")
    eventually(lambda: "SECRET" not in json.dumps(vigil.items("/actions") + vigil.items("/grants")))
    assert submit(agent, "gh pr comment SECRET -b y", "SECRET")["allowed"]


@pytest.mark.one_engine
def test_what_a_short_call_makes_the_server_store_counts_against_its_key(start_vigil):
    vigil = start_vigil(key_storage=100_000)
    vigil.put("/policy", POLICY.replace('"running make"', f'"{"x" * 480}" + command.args[0]'))
    agent = vigil.agent()
    call = shell_call(";".join(f"make {number}" for number in range(90)), can_ask=True)

    assert len(json.dumps(call)) < 1024
    assert [agent.request("POST", "/actions", call).status for _ in range(5)][::4] == [200, 429]


@pytest.mark.parametrize("ending", ["delete", "collapse", "policy"])
def test_no_node_uses_a_grant_after_its_end(vigil, start_vigil, engine, agent, ending):
    other = start_vigil() if engine == "postgres" else vigil
    [grant] = give(vigil, agent, COMMENT)
    ended, answers = threading.Event(), []

    def keep_calling(number):
        node, late = Api([vigil, other][number % 2].url, agent.key), False
        while not late:
            late = ended.is_set()
            answers.append((late, submit(node, f"{COMMENT}-{number}")))

    with ThreadPoolExecutor(6) as pool:
        callers = pool.map(keep_calling, range(6))
        try:
            eventually(lambda: len(answers) >= 30)
            if ending == "delete":
                other.delete(f"/grants/{grant['id']}")
            elif ending == "collapse":
                other.post("/agents/assistant/collapse")
            else:
                other.put("/policy", POLICY.replace("15m", "20m"))
        finally:
            ended.set()
        list(callers)

    [end] = entries(vigil, "grants.ended")
    allowed = sorted(answer["ledger_seq"] for _, answer in answers if answer["allowed"])
    assert allowed == [entry["seq"] for entry in entries(vigil, "grant.used")]
    assert len(allowed) >= 30 and allowed[-1] < end["seq"]
    assert not any(answer["allowed"] for late, answer in answers if late)


def test_of_racing_reviews_only_the_winner_gives_a_grant(vigil, agent):
    reviews = [{"grant": "1h"}, {"outcome": "rejected"}, {"grant": "2h"}]
    for number in range(6):
        held = submit(agent, f"gh pr comment {number}")
        with ThreadPoolExecutor(3) as pool:
            order = reviews[number % 3 :] + reviews[: number % 3]
            racing = [pool.submit(review, vigil, held, **fields) for fields in order]

        assert sorted(one.result().status for one in racing) == [200, 409, 409]
        released = action(vigil, held)["review"] == "released"
        assert len(vigil.items(f"/grants?action_id={held['action_id']}")) == released
        assert submit(agent, f"gh pr comment {number} -b more")["allowed"] == released

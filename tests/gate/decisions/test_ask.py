import pytest

from tests.support.grants import POLICY, review, shell_call, submit


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.agent()


def told(answer):
    return answer["allowed"], answer["gate_status"], answer["review"]


def test_an_ask_is_an_alert_that_opens_no_hold_and_leaves_the_score(vigil, agent, receiver):
    vigil.webhook(receiver.url)
    asked = submit(agent, "git push upstream", can_ask=True)
    [delivery] = receiver.wait_for(1)

    assert told(asked) == (False, "ask", None)
    assert delivery.json["event"] == "gate.alert"
    assert list(delivery.json["data"].items()) == [
        ("agent_id", "assistant"),
        ("action_id", asked["action_id"]),
        ("event_id", 2),
        ("gate_status", "ask"),
        ("bii", 1.0),
        ("reason", "Bash: rule push matched."),
        ("policy_digest", asked["policy_digest"]),
        ("ledger_seq", asked["ledger_seq"]),
    ]
    shown = vigil.get("/agents/assistant")
    assert (shown["bii"], shown["open_holds"], shown["entries"]) == (1.0, 0, [])
    assert review(vigil, asked).status == 409
    action = vigil.get(f"/actions/{asked['action_id']}")
    assert [one["part"] for one in action["objections"]] == ["git push upstream"]
    assert action["grant_offer"] is None


def test_with_nobody_to_ask_it_is_a_hold_which_then_beats_the_ask(vigil, agent):
    held = submit(agent, "git push origin")

    assert told(held) == (False, "hold", "pending")
    assert [event["event"] for event in vigil.items("/events")] == ["gate.hold", "policy.changed"]
    assert submit(agent, "git push origin", can_ask=True) == held
    review(vigil, held, "rejected")
    assert told(submit(agent, "git push origin", can_ask=True)) == (False, "hold", "rejected")
    vigil.advance("15m")
    assert told(submit(agent, "git push origin", can_ask=True)) == (False, "ask", None)


def test_a_release_is_used_whether_or_not_the_call_can_ask(vigil, agent):
    review(vigil, submit(agent, "git push origin"))

    assert told(submit(agent, "git push origin", can_ask=True)) == (True, "hold", "released")
    assert told(submit(agent, "git push origin", can_ask=True)) == (False, "ask", None)


@pytest.mark.one_engine
@pytest.mark.parametrize("command", ["git", "git push origin; deploy", "echo 'open", "$PROGRAM"])
def test_a_failure_or_a_holding_rule_is_never_an_ask(agent, command):
    assert told(submit(agent, command, can_ask=True)) == (False, "hold", "pending")


@pytest.mark.one_engine
def test_an_ask_does_not_wait(agent):
    assert submit(agent, "git push origin", can_ask=True, wait=60)["gate_status"] == "ask"


@pytest.mark.one_engine
def test_an_ask_pages_nobody(vigil, agent, receiver):
    for name, token in [("pagerduty", "k" * 32), ("slack", None), ("datadog", "d" * 32)]:
        vigil.webhook(f"{receiver.url}/{name}", ["gate.alert"], format=name, token=token)
    submit(agent, "git push origin", can_ask=True)
    sent = {request.path: request.json for request in receiver.wait_for(3)}

    line = "Left to the person at the keyboard: assistant"
    assert sent["/pagerduty"]["event_action"] == "resolve"
    assert "action/" not in sent["/pagerduty"]["dedup_key"]
    assert sent["/slack"]["text"].startswith(line) and "|Review>" not in str(sent["/slack"])
    assert sent["/datadog"][0]["message"].startswith(line)


def test_a_hold_or_a_rejection_beats_an_ask_that_is_repeated(vigil, agent):
    def repeat():
        return agent.post("/actions", shell_call("make", can_ask=True), {"Idempotency-Key": "one"})

    vigil.put("/policy", POLICY + "counters: {calls: {per: agent}}")
    asked = repeat()
    assert asked["gate_status"] == "ask" and repeat() == asked

    held = submit(agent, "make")
    assert repeat() == held
    review(vigil, held, "rejected")
    assert repeat()["review"] == "rejected"

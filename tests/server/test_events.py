import json
from concurrent.futures import ThreadPoolExecutor

import pytest

KEY = {"Idempotency-Key": "order-1"}


def event(name="gate.alert", **data):
    return {"event": name, "data": {"agent_id": "assistant", **data}}


def test_a_published_verdict_gets_the_contracts_fields_and_names_its_source(vigil, receiver):
    vigil.webhook(receiver.url)
    forged = event("review.released", source="vigil", event_id=7, outcome="x", ticket="T-1")
    reply = vigil.new_key("publish", name="own-gate").request("POST", "/events", forged)

    assert reply.status == 202
    assert receiver.wait_for(1)[0].json["data"] == {
        "agent_id": "assistant",
        "action_id": None,
        "gate_status": "hold",
        "bii": None,
        "reason": None,
        "policy_digest": None,
        "outcome": "released",
        "reviewer": None,
        "source": "own-gate",
        "ticket": "T-1",
        **reply.json,
    }


def test_numbers_and_odd_characters_arrive_unchanged(vigil, receiver):
    vigil.webhook(receiver.url)
    extra = f'"id":{10**30 + 1},"price":0.10000000000000000001,"text":"₹\\u0000"'
    vigil.post("/events", f'{{"event":"gate.hold","data":{{"agent_id":"a",{extra}}}}}')

    assert extra.encode() in receiver.wait_for(1)[0].body


@pytest.mark.parametrize(
    ("bad", "status", "cause"),
    [
        ({"event": "gate.alert", "data": {}}, 422, "[1].data.agent_id"),
        (event("ping"), 422, "[1].event"),
        (event(bii="high"), 422, "[1].data.bii"),
        (event(extra="x" * 256 * 1024), 413, "[1].data"),
    ],
    ids=["agent", "name", "type", "size"],
)
def test_a_batch_is_all_or_none(vigil, bad, status, cause):
    reply = vigil.request("POST", "/events", [event(), bad])

    assert reply.status == status and cause in reply.message
    assert vigil.items("/events") == []


def test_a_batch_is_limited_in_events_and_in_deliveries(vigil, receiver):
    assert len(vigil.post("/events", [event()] * 1000)) == 1000
    assert vigil.request("POST", "/events", [event()] * 1001).status == 413

    webhooks = [vigil.webhook(receiver.url) for _ in range(11)]
    assert vigil.request("POST", "/events", [event()] * 1000).status == 413
    assert vigil.deliveries(webhooks[0]) == []


def test_a_repeated_request_does_nothing_new_for_a_day(vigil):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: vigil.post("/events", event(), KEY), range(8)))
    vigil.restart()
    vigil.advance("23h")
    answers.append(vigil.post("/events", json.dumps(event(), indent=2), KEY))

    assert all(answer == answers[0] for answer in answers)
    assert vigil.request("POST", "/events", event(reason="other"), KEY).status == 409
    assert len(vigil.items("/events")) == 1
    assert vigil.new_key("publish").post("/events", event(), KEY) != answers[0]
    vigil.advance("1h")
    assert vigil.post("/events", event(), KEY) != answers[0]


def test_concurrent_writes_leave_no_gap_in_the_ledger(vigil):
    agent = vigil.agent()

    def write(n):
        if n % 3 == 0:
            return agent.post("/actions", {"tool": "pay", "args": {"n": n}})
        return vigil.publish()

    with ThreadPoolExecutor(16) as pool:
        seqs = sorted(answer["ledger_seq"] for answer in pool.map(write, range(200)))

    assert seqs == list(range(4, 204))
    assert [one["seq"] for one in vigil.items("/ledger")] == list(range(203, 0, -1))

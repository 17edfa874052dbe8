"""What goes first when a receiver is behind, and what is no longer worth sending."""

import time

import pytest

from tests.support.waiting import eventually
from tests.webhooks.parts import Turnstile, attempted, event_names, path, publish_many, settled

PAYMENT = {"tool": "send_money", "args": {"to": "someone"}}


def comes_among_next(count, receiver, turnstile, **headers):
    """Lets requests through five a second, until one has these `X-VIGIL-` headers."""
    before = len(receiver.requests)
    try:
        for sent in range(before, before + count):
            time.sleep(0.2)
            turnstile.let_through(1)
            request = receiver.wait_for(sent + 1)[sent]
            if all(request.headers[f"X-VIGIL-{name}"] == headers[name] for name in headers):
                return True
        return False
    finally:
        turnstile.let_through()


@pytest.mark.parametrize("sent_quickly", [0, 100])
def test_a_due_retry_goes_ahead_of_the_backlog(vigil, receiver, sent_quickly):
    webhook = vigil.webhook(receiver.url, max_concurrency=1)
    receiver.answer = 500
    vigil.publish()
    failed = attempted(vigil, webhook)
    receiver.answer = turnstile = Turnstile()
    publish_many(vigil, 300)
    if sent_quickly:  # so that the lane claims far ahead
        turnstile.let_through(sent_quickly)
    receiver.wait_for(2 + sent_quickly)
    vigil.advance("61s")
    assert comes_among_next(20, receiver, turnstile, Delivery=failed["id"])


@pytest.mark.parametrize("failed_before", [False, True])
def test_a_collapse_goes_ahead_of_the_backlog_and_of_other_retries(vigil, receiver, failed_before):
    webhook = vigil.webhook(receiver.url, max_concurrency=1)
    receiver.answer = 500
    publish_many(vigil, 30)
    if failed_before:
        receiver.wait_for(30)
        vigil.publish("gate.collapse")
    receiver.wait_for(30 + failed_before)
    eventually(lambda: all(each["attempts"] for each in vigil.deliveries(webhook)))
    receiver.answer = turnstile = Turnstile()
    publish_many(vigil, 100)
    receiver.wait_for(31 + failed_before)
    if not failed_before:
        vigil.publish("gate.collapse")
    vigil.advance("61s")
    assert comes_among_next(20, receiver, turnstile, Event="gate.collapse")


def test_news_of_an_outage_goes_ahead_of_the_backlog(vigil, receiver):
    receiver.answer = 500
    failing = vigil.webhook(receiver.url, ["ping"])
    vigil.post(path(failing, "/test"))
    receiver.answer = turnstile = Turnstile()
    other = vigil.webhook(receiver.url, ["gate.alert", "webhook.failing"], max_concurrency=1)
    publish_many(vigil, 100)
    receiver.wait_for(2)
    vigil.advance("6m")
    eventually(lambda: vigil.deliveries(other, "event=webhook.failing"))
    assert comes_among_next(20, receiver, turnstile, Event="webhook.failing")


@pytest.mark.parametrize("format", ["slack", "pagerduty", "json", "splunk_hec", "datadog"])
def test_only_people_are_spared_the_holds_that_a_collapse_ended(vigil, receiver, format):
    receiver.answer = turnstile = Turnstile()
    events = ["gate.hold", "gate.collapse"]
    webhook = vigil.webhook(receiver.url, events, format=format, max_concurrency=1)
    agent = vigil.agent()
    for number in range(12):
        agent.post("/actions", PAYMENT | {"args": {"amount": number}})
    receiver.wait_for(1)
    vigil.post("/agents/assistant/collapse", {})
    vigil.agent("other").post("/actions", PAYMENT)
    turnstile.let_through()
    settled(vigil, webhook)
    spared = vigil.deliveries(webhook, "status=cancelled")
    assert len(spared) == (11 if format in ("slack", "pagerduty") else 0)
    assert event_names(receiver.requests).count("gate.hold") == 13 - len(spared)
    for delivery in spared:
        assert delivery["last_error"].startswith("ended: the hold has already been decided")
        assert vigil.request("POST", f"/deliveries/{delivery['id']}/retry").status == 409


def actions(requests):
    return [request.json["event_action"] for request in requests]


@pytest.mark.parametrize("published", [False, True])
def test_a_retried_hold_opens_no_incident_after_its_end(vigil, receiver, published):
    webhook = vigil.webhook(receiver.url, format="pagerduty")
    receiver.answer = 500
    if published:
        vigil.publish("gate.hold", action_id="a-1")
    else:
        action_id = vigil.agent().post("/actions", PAYMENT)["action_id"]
    attempted(vigil, webhook)
    receiver.answer = 202
    if published:
        vigil.post("/events", [{"event": "review.released", "data": own_hold("a-1")}] * 2)
    else:
        vigil.post(f"/actions/{action_id}/review", {"outcome": "released"})
    receiver.wait_for(2 + published)
    vigil.advance("61s")
    settled(vigil, webhook)
    assert set(actions(receiver.requests[1:])) == {"resolve"}


def own_hold(action_id):
    return {"agent_id": "assistant", "action_id": action_id}


def test_a_holds_end_waits_while_its_hold_is_on_the_way(vigil, receiver):
    turnstile = Turnstile()
    receiver.answer = lambda request: turnstile(request) if len(receiver.requests) == 1 else 202
    webhook = vigil.webhook(receiver.url, format="pagerduty")
    vigil.publish("gate.hold", action_id=1)
    [hold] = receiver.wait_for(1)
    vigil.publish("review.rejected", action_id=1)
    vigil.publish("review.rejected", action_id=2)
    attempted(vigil, webhook)
    assert [request.json["dedup_key"] for request in receiver.requests].count(
        hold.json["dedup_key"]
    ) == 1
    turnstile.let_through()
    settled(vigil, webhook)
    assert receiver.requests[-1].json["dedup_key"] == hold.json["dedup_key"]
    assert actions(receiver.requests) == ["trigger", "resolve", "resolve"]


def test_an_incident_is_closed_though_only_holds_were_asked_for(vigil, receiver):
    webhook = vigil.webhook(receiver.url, ["gate.hold"], format="pagerduty")
    for event in ("gate.hold", "review.released"):
        vigil.publish(event, action_id=1)
        settled(vigil, webhook)
    assert actions(receiver.requests) == ["trigger", "resolve"]


def test_a_replay_announces_only_holds_that_are_still_open(vigil, receiver):
    for event in ("gate.hold", "review.escalated", "review.released", "gate.hold"):
        last = vigil.publish(event, action_id=1)
    webhook = vigil.webhook(receiver.url, ["gate.hold", "review.escalated"], format="slack")
    vigil.post(path(webhook, "/replay"), {"since": "1h"})
    settled(vigil, webhook)
    sent = vigil.deliveries(webhook, "status=delivered")
    assert [delivery["event_id"] for delivery in sent] == [last["event_id"]]

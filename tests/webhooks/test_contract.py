"""Register, list, deactivate, test and deliveries; the envelope, the headers and the schedule."""

import hashlib
import hmac
import re
import time
from uuid import UUID

import pytest

from tests.support.waiting import eventually
from tests.webhooks.parts import attempted, path, publish_many, seconds, settled
from vigil import verify


def test_the_secret_is_shown_once_and_its_hint_is_its_end(vigil, receiver):
    made = vigil.request("POST", "/webhooks", {"url": receiver.url, "events": ["gate.hold"]})
    webhook = made.json
    secret = webhook.pop("secret")
    assert made.status == 201
    assert secret.startswith("whsec_")
    assert webhook["secret_hint"] == secret[-8:]
    assert (webhook["url"], webhook["format"], webhook["active"]) == (receiver.url, "json", True)
    assert vigil.get(path(webhook)) == webhook
    assert vigil.items("/webhooks") == [webhook]


def test_a_delivery_has_the_contracts_envelope_headers_and_signature(vigil, receiver):
    webhook = vigil.webhook(receiver.url)
    published = vigil.publish("gate.hold", reason="₹500 to 🦊")
    [request] = receiver.wait_for(1)
    envelope = request.json
    assert list(envelope) == ["id", "event", "org", "created_at", "data"]
    assert (envelope["event"], envelope["org"]) == ("gate.hold", "acme")
    assert envelope["data"].items() >= (published | {"reason": "₹500 to 🦊"}).items()
    assert request.headers["Content-Type"] == "application/json"
    assert request.headers["X-VIGIL-Event"] == "gate.hold"
    assert request.headers["X-VIGIL-Delivery"] == envelope["id"] == str(UUID(envelope["id"]))
    t, v1 = re.fullmatch(
        r"t=(\d+),v1=([0-9a-f]{64})", request.headers["X-VIGIL-Signature"]
    ).groups()
    signed = f"{t}.".encode() + request.body
    assert v1 == hmac.new(webhook["secret"].encode(), signed, hashlib.sha256).hexdigest()
    assert abs(int(t) - time.time()) < 60


def test_only_subscribed_events_of_followed_agents_are_delivered(vigil, receiver):
    webhook = vigil.webhook(receiver.url, ["gate.hold"], agents=["billing-*", "ops"])
    wanted = [vigil.publish("gate.hold", agent_id=name) for name in ("ops", "billing-eu")]
    vigil.publish("gate.alert", agent_id="ops")
    for name in ("ops-2", "Billing-eu", "my-billing-eu"):
        vigil.publish("gate.hold", agent_id=name)
    made = [delivery["event_id"] for delivery in vigil.deliveries(webhook)]
    assert made[::-1] == [event["event_id"] for event in wanted]


def test_failures_are_retried_on_the_exact_schedule_and_the_sixth_is_dead(vigil, receiver):
    receiver.answer = 500
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    for number, wait in enumerate([60, 300, 1800, 7200, 43200], 1):
        delivery = attempted(vigil, webhook, number)
        last = vigil.get(f"/deliveries/{delivery['id']}")["history"][-1]
        failed_at = seconds(last["started_at"]) + last["duration_ms"] / 1000
        assert seconds(delivery["next_attempt_at"]) - failed_at == pytest.approx(wait, abs=0.001)
        assert (delivery["status"], delivery["attempts"]) == ("pending", number)
        assert verify(
            webhook["secret"],
            receiver.requests[-1].headers["X-VIGIL-Signature"],
            receiver.requests[-1].body,
            tolerance=30,
            now=vigil.clock.now() // 1000,
        )
        vigil.advance(f"{wait}s")
    dead = attempted(vigil, webhook, 6)
    assert (dead["status"], dead["next_attempt_at"]) == ("dead", None)
    assert (dead["last_status_code"], dead["last_error"]) == (500, "HTTP 500")
    assert len(receiver.requests) == 6
    assert len({request.body for request in receiver.requests}) == 1
    assert {request.headers["X-VIGIL-Delivery"] for request in receiver.requests} == {dead["id"]}
    health = vigil.get(path(webhook))
    assert (health["pending"], health["dead"], health["active"]) == (0, 1, True)


@pytest.mark.one_engine
def test_every_2xx_is_delivered_and_every_other_status_fails(vigil, receiver):
    webhook = vigil.webhook(receiver.url)
    for status in (200, 201, 202, 204, 299, 300, 304, 308, 400, 401, 410, 429, 500, 503):
        receiver.answer = status
        result = vigil.post(path(webhook, "/test"))
        assert (result["delivered"], result["status_code"]) == (status < 300, status)
        assert (result["error"] is None) == (status < 300)


def test_a_test_sends_a_signed_ping_that_is_logged_and_never_retried(vigil, receiver):
    webhook = vigil.webhook(receiver.url, ["gate.hold"])
    result = vigil.post(path(webhook, "/test"))
    assert result == {"delivered": True, "status_code": 200, "error": None}
    [request] = receiver.requests
    assert (request.json["event"], request.json["data"]) == ("ping", {})
    assert verify(webhook["secret"], request.headers["X-VIGIL-Signature"], request.body)
    receiver.answer = 500
    vigil.post(path(webhook, "/test"))
    failed, delivered = vigil.deliveries(webhook)
    assert (failed["status"], failed["next_attempt_at"]) == ("dead", None)
    assert (delivered["status"], delivered["id"]) == ("delivered", request.json["id"])
    assert vigil.request("POST", f"/deliveries/{failed['id']}/retry").status == 409


def test_deactivating_cancels_what_waits_and_deletes_nothing(vigil, receiver):
    receiver.answer = 500
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    attempted(vigil, webhook)
    first = vigil.delete(path(webhook))
    assert (first["active"], first["pending"]) == (False, 0)
    assert vigil.delete(path(webhook)) == first == vigil.get(path(webhook))
    vigil.publish()
    [delivery] = vigil.deliveries(webhook)
    assert (delivery["status"], delivery["last_error"]) == ("cancelled", "HTTP 500")
    assert vigil.request("POST", path(webhook, "/test")).status == 409


def test_deliveries_that_share_a_timestamp_are_each_listed_once(vigil, receiver):
    webhook = vigil.webhook(receiver.url)
    published = publish_many(vigil, 7)
    listed = vigil.deliveries(webhook, "limit=2")
    assert len({delivery["created_at"] for delivery in listed}) == 1
    assert [delivery["event_id"] for delivery in listed] == published[::-1]


def test_deliveries_are_filtered_by_status_and_event(vigil, receiver):
    receiver.answer = lambda request: 200 if request.json["event"] == "gate.hold" else 500
    webhook = vigil.webhook(receiver.url)
    for event in ("gate.hold", "gate.alert", "review.released"):
        vigil.publish(event)
    eventually(lambda: all(delivery["attempts"] for delivery in vigil.deliveries(webhook)))

    def events(query):
        return [delivery["event"] for delivery in vigil.deliveries(webhook, query)]

    assert events("status=delivered") == ["gate.hold"]
    assert events("status=pending") == ["review.released", "gate.alert"]
    assert events("status=pending&event=gate.alert") == ["gate.alert"]
    assert events("status=dead") == []


@pytest.mark.parametrize("format", ["json", "splunk_hec", "datadog"])
def test_a_nul_in_a_reason_or_a_reply_is_stored_and_delivered(vigil, receiver, format):
    receiver.answer = (200, {}, b"a\x00\xffb")
    webhook = vigil.webhook(receiver.url, format=format)
    vigil.publish(reason="before\0after")
    detail = vigil.get(f"/deliveries/{attempted(vigil, webhook)['id']}")
    assert rb'"reason":"before\u0000after"' in receiver.requests[0].body
    assert detail["envelope"]["data"]["reason"] == "before\0after"
    assert detail["history"][0]["reply"] == "a\0\ufffdb"


def test_other_orgs_see_nothing_and_readers_change_nothing(vigil, receiver):
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    settled(vigil, webhook)
    delivery = f"/deliveries/{vigil.deliveries(webhook)[0]['id']}"
    stranger, reader = vigil.new_org("other"), vigil.new_key("read")
    for place in (path(webhook), path(webhook, "/deliveries"), path(webhook, "/stats"), delivery):
        assert stranger.request("GET", place).status == 404
        assert reader.request("GET", place).status == 200
    for change in [
        ("PATCH", path(webhook), {"active": True}),
        ("DELETE", path(webhook)),
        ("POST", path(webhook, "/test")),
        ("POST", path(webhook, "/rotate")),
        ("POST", path(webhook, "/replay"), {"since": "1d"}),
        ("POST", f"{delivery}/retry"),
    ]:
        assert stranger.request(*change).status == 404
        assert reader.request(*change).status == 403
    assert stranger.items("/webhooks") == []
    assert vigil.request("GET", "/deliveries/not-an-id%00").status == 404

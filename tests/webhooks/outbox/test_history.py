"""A webhook's history and totals say what really happened."""

import http.client
from contextlib import closing

import pytest

from tests.support.waiting import eventually
from tests.webhooks.parts import Turnstile, attempted, path, settled


@pytest.mark.parametrize(("answer", "status"), [(200, "delivered"), (500, "cancelled")])
def test_an_attempt_under_way_at_deactivation_is_recorded(vigil, receiver, answer, status):
    receiver.answer = turnstile = Turnstile(answer)
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    receiver.wait_for(1)
    vigil.delete(path(webhook))
    turnstile.let_through()
    delivery = attempted(vigil, webhook)
    assert (delivery["status"], delivery["last_status_code"]) == (status, answer)
    view = vigil.get(path(webhook))
    assert (view["pending"], view["dead"]) == (0, 0)


@pytest.mark.one_engine
def test_a_test_is_recorded_though_its_caller_has_left(vigil, receiver):
    receiver.answer = turnstile = Turnstile()
    webhook = vigil.webhook(receiver.url)
    with closing(http.client.HTTPConnection(vigil.url.removeprefix("http://"))) as caller:
        caller.request(
            "POST", path(webhook, "/test"), None, {"Authorization": f"Bearer {vigil.key}"}
        )
        receiver.wait_for(1)
    assert vigil.deliveries(webhook) == []  # by now the server has seen the caller leave
    turnstile.let_through()
    assert attempted(vigil, webhook)["status"] == "delivered"


def test_a_failed_test_is_not_counted_as_dead(vigil, receiver):
    receiver.answer = 500
    webhook = vigil.webhook(receiver.url)
    assert not vigil.post(path(webhook, "/test"))["delivered"]
    assert vigil.get(path(webhook))["dead"] == 0
    assert vigil.deliveries(webhook)[0]["last_status_code"] == 500


def test_a_replay_accounts_for_every_dead_delivery(start_vigil, receiver):
    vigil = start_vigil(retry_schedule=())
    webhook = vigil.webhook(receiver.url)
    receiver.answer = 500
    vigil.publish()
    vigil.advance("2h")
    settled(vigil, webhook)
    receiver.answer = 200
    vigil.publish()
    once_received = attempted(vigil, webhook)
    receiver.answer = 500
    vigil.post(f"/deliveries/{once_received['id']}/retry")
    vigil.publish("gate.hold")
    vigil.publish(agent_id="other")
    eventually(lambda: vigil.get(path(webhook))["dead"] == 4)
    vigil.patch(path(webhook), {"events": ["gate.alert"], "agents": ["assistant"]})
    receiver.answer = 200
    started = vigil.post(path(webhook, "/replay"), {"since": "1h"})
    assert settled(vigil, webhook)["dead"] == 1
    assert started["older_dead"] == 1
    found = vigil.deliveries(webhook)
    assert [each["status"] for each in found] == ["cancelled", "cancelled", "delivered", "dead"]
    assert all(each["last_error"].startswith("unsubscribed: ") for each in found[:2])
    vigil.patch(path(webhook), {"events": ["gate.alert", "gate.hold"], "agents": None})
    assert vigil.post(path(webhook, "/replay"), {"since": "1d"})["older_dead"] == 0
    assert settled(vigil, webhook)["dead"] == 0
    assert {(d["status"], d["last_error"]) for d in vigil.deliveries(webhook)} == {
        ("delivered", None)
    }

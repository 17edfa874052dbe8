"""History, retry, replay and `webhook.failing`."""

import time

import pytest

from tests.support.receiver import Receiver
from tests.support.waiting import eventually
from tests.webhooks.parts import attempted, event_ids, path, publish_many, seconds, settled
from vigil import verify
from vigil.times import HOUR, format_time
from vigil.webhooks.outbox import outages, replay


def replayed(vigil, webhook, since="30d"):
    assert vigil.request("POST", path(webhook, "/replay"), {"since": since}).status == 202
    return settled(vigil, webhook)


def test_history_has_each_attempt_and_only_admins_see_replies(vigil, receiver):
    receiver.answer = (500, {}, b"x" * 3000)
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    place = f"/deliveries/{attempted(vigil, webhook)['id']}"
    receiver.answer = (200, {}, b"ok")
    vigil.advance("1m")
    attempted(vigil, webhook, 2)
    detail = vigil.get(place)
    assert detail["envelope"] == receiver.requests[0].json
    assert [(each["status_code"], each["error"], each["reply"]) for each in detail["history"]] == [
        (500, "HTTP 500", "x" * 1024),
        (200, None, "ok"),
    ]
    assert [each["reply"] for each in vigil.new_key("review").get(place)["history"]] == [None] * 2
    for hours in (1, 24, 720):
        periods = vigil.get(path(webhook, f"/stats?hours={hours}"))["periods"]
        assert len(periods) <= 288
        assert [sum(each[kind] for each in periods) for kind in ("delivered", "failed")] == [1, 1]


def test_a_retry_sends_now_with_the_same_id_and_a_fresh_schedule(start_vigil, receiver):
    vigil = start_vigil(retry_schedule=(HOUR,))
    receiver.answer = 500
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    attempted(vigil, webhook)
    vigil.advance("1h")
    retry = f"/deliveries/{attempted(vigil, webhook, 2)['id']}/retry"
    assert vigil.get(path(webhook))["dead"] == 1
    vigil.post(retry)
    again = attempted(vigil, webhook, 3)
    assert seconds(again["next_attempt_at"]) == pytest.approx(time.time() + 7200, abs=60)
    receiver.answer = 200
    for attempts in (4, 5):  # while it waits, and once delivered
        vigil.post(retry)
        assert attempted(vigil, webhook, attempts)["status"] == "delivered"
    assert len({request.body for request in receiver.requests}) == 1
    assert settled(vigil, webhook)["dead"] == 0


def test_what_is_in_flight_or_inactive_is_not_sent_again(vigil, receiver):
    receiver.answer = lambda _: receiver.closing.wait() and 200
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    retry = f"/deliveries/{receiver.wait_for(1)[0].json['id']}/retry"
    assert "in flight" in vigil.request("POST", retry).message
    vigil.post(path(webhook, "/replay"), {"since": "1h"})
    receiver.closing.set()
    settled(vigil, webhook)
    assert len(receiver.requests) == 1
    vigil.delete(path(webhook))
    assert vigil.request("POST", retry).status == 409
    assert vigil.request("POST", path(webhook, "/replay"), {"since": "1h"}).status == 409


def test_after_a_two_day_outage_one_replay_delivers_every_missed_event_once(
    vigil, receiver, monkeypatch
):
    monkeypatch.setattr(replay, "_CHUNK", 7)

    def pass_time(duration):
        vigil.advance(duration)
        now = format_time(vigil.clock.now() + 30_000)
        eventually(
            lambda: all(
                each["next_attempt_at"] > now
                for each in vigil.deliveries(webhook, "status=pending")
            )
        )

    publish_many(vigil, 3)
    vigil.advance("1h")
    since = format_time(vigil.clock.now())
    missed = publish_many(vigil, 5)  # before the webhook existed
    webhook = vigil.webhook(receiver.url)
    publish_many(vigil, 5)
    settled(vigil, webhook)
    receiver.answer = 503
    for hours in range(0, 48, 6):
        missed += publish_many(vigil, 10)
        if hours == 36:
            vigil.delete(path(webhook))
            missed += publish_many(vigil, 5)
            vigil.patch(path(webhook), {"active": True})
        pass_time("1ms")
        pass_time("6h")
    before = {each["event_id"]: each for each in vigil.deliveries(webhook)}
    assert {each["status"] for each in before.values()} == {
        "pending",
        "delivered",
        "dead",
        "cancelled",
    }

    receiver.answer, receiver.requests = 200, []
    assert replayed(vigil, webhook, since)["dead"] == 0
    replayed(vigil, webhook, since)
    assert event_ids(receiver.requests) == missed
    after = {each["event_id"]: each for each in vigil.deliveries(webhook)}
    assert {each["status"] for each in after.values()} == {"delivered"}
    assert all(after[event_id]["id"] == each["id"] for event_id, each in before.items())


def test_a_replay_respects_events_and_agents_and_skips_pings(vigil, receiver):
    wanted = publish_many(vigil, 2, "gate.hold", "billing-eu")
    publish_many(vigil, 2, "gate.hold", "support")
    publish_many(vigil, 2, "gate.alert", "billing-eu")
    vigil.new_org("other").publish("gate.hold", agent_id="billing-eu")
    webhook = vigil.webhook(receiver.url, ["gate.hold", "ping"], agents=["billing-*"])
    receiver.answer = 500
    vigil.post(path(webhook, "/test"))
    receiver.answer, receiver.requests = 200, []
    replayed(vigil, webhook)
    assert event_ids(receiver.requests) == wanted


def test_a_replay_survives_a_restart_and_a_second_one_widens_it(vigil, receiver, monkeypatch):
    monkeypatch.setattr(replay, "_CHUNK", 5)
    events = publish_many(vigil, 20)
    vigil.advance("2h")
    events += publish_many(vigil, 20)
    webhook = vigil.webhook(receiver.url)
    with monkeypatch.context() as stalled:
        stalled.setattr(replay, "unfinished_replays", lambda tx: [])
        for since in ("3h", "1h"):
            vigil.post(path(webhook, "/replay"), {"since": since})
        assert vigil.get(path(webhook))["replaying"]
        vigil.stop()
    vigil.start()
    settled(vigil, webhook)
    assert event_ids(receiver.requests) == events


def test_a_replay_finds_events_recorded_around_a_step_of_the_clock(vigil, receiver):
    wanted = publish_many(vigil, 2)
    vigil.clock.offset -= 5 * HOUR
    publish_many(vigil, 30)
    vigil.clock.offset += 5 * HOUR
    wanted += publish_many(vigil, 2)
    replayed(vigil, vigil.webhook(receiver.url), "1h")
    assert event_ids(receiver.requests) == wanted


@pytest.mark.one_engine
def test_since_is_a_time_with_a_zone_or_a_duration(vigil, receiver):
    place = path(vigil.webhook(receiver.url), "/replay")
    for since in ("2020-01-31T10:00:00+01:00", "2020-01-31 09:00:00z"):
        assert vigil.post(place, {"since": since})["since"] == "2020-01-31T09:00:00.000Z"
    assert vigil.post(place, {"since": "0001-01-01T00:00:00+23:00"})["since"].startswith("1970")
    for since in ("", "yesterday", "2020-01-31T09:00:00", "9999-12-31T23:59:59-23:00"):
        assert vigil.request("POST", place, {"since": since}).message.startswith("since: ")


def test_other_webhooks_hear_of_an_outage_once(vigil, receiver):
    def unreported():
        return vigil.call(vigil.services.db.read, outages.unreported_outages)

    vigil.webhook(receiver.url, ["webhook.failing"], agents=["nobody"])
    with Receiver() as flaky:
        failing = vigil.webhook(f"{flaky.url}/private", ["gate.alert", "webhook.failing"])
        for outage in (1, 2):
            flaky.answer = 500
            vigil.publish()
            attempted(vigil, failing)
            vigil.advance("4m")
            assert unreported() == []
            vigil.advance("1m")
            receiver.wait_for(outage)
            assert unreported() == []
            flaky.answer = 200
            vigil.advance("1h")
            assert settled(vigil, failing)["failing_since"] is None
        replayed(vigil, failing)
    assert {request.json["event"] for request in flaky.requests} == {"gate.alert"}
    assert len(receiver.requests) == 2
    said = {"webhook_id": failing["id"], "receiver": "http://127.0.0.1", "pending": 1}
    assert receiver.requests[0].json["data"].items() >= said.items()
    assert receiver.requests[0].json["data"]["last_error"] == "HTTP 500"


def test_a_replay_leaves_other_webhooks_alone(vigil, receiver):
    with Receiver() as healthy:
        before, webhook, after = map(vigil.webhook, [healthy.url, receiver.url, healthy.url])
        vigil.delete(path(webhook))
        missed = publish_many(vigil, 3)
        vigil.patch(path(webhook), {"active": True})
        later = publish_many(vigil, 3)
        for each in (before, webhook, after):
            settled(vigil, each)
        replayed(vigil, webhook)
    assert event_ids(receiver.requests) == missed + later
    assert len(healthy.requests) == 12


@pytest.mark.postgres_only
def test_two_nodes_share_a_replay_and_both_use_a_rotated_secret(start_vigil, receiver, monkeypatch):
    monkeypatch.setattr(replay, "_CHUNK", 2)
    first, second = start_vigil(), start_vigil()
    webhook = first.delete(path(first.webhook(receiver.url)))
    missed = publish_many(second, 300)
    first.patch(path(webhook), {"active": True})
    secret = first.post(path(webhook, "/rotate"))["secret"]
    missed += publish_many(second, 1)
    replayed(first, webhook)
    assert event_ids(receiver.requests) == missed
    assert all(verify(secret, r.headers["X-VIGIL-Signature"], r.body) for r in receiver.requests)

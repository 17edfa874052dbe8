"""A damaged row, or a fault in VIGIL itself, costs one delivery or one webhook."""

import threading

import pytest

from tests.db.test_locks import locked, wait_until_blocked
from tests.support.waiting import eventually
from tests.webhooks.parts import Turnstile, alter, attempted, event_ids, path, publish_many, settled
from vigil.errors import Unavailable
from vigil.webhooks.outbox import checkpoints, queue, replay
from vigil.webhooks.subscriptions.webhook import Webhook


def logged(caplog, message):
    return [record for record in caplog.records if record.getMessage() == message]


def waiting_for_a_retry(vigil, receiver, webhooks):
    receiver.answer = 500
    vigil.publish()
    failed = [attempted(vigil, webhook) for webhook in webhooks]
    receiver.answer = 200
    receiver.requests.clear()
    return failed


def test_a_delivery_whose_event_is_gone_fails_alone(vigil, receiver, caplog):
    webhook = vigil.webhook(receiver.url)
    [orphan] = waiting_for_a_retry(vigil, receiver, [webhook])
    alter(vigil, "DELETE FROM events WHERE id = ?", orphan["event_id"])
    vigil.advance("61s")
    view = settled(vigil, webhook)
    later = publish_many(vigil, 3)
    assert event_ids(receiver.wait_for(3)) == later
    shown = vigil.get(f"/deliveries/{orphan['id']}")
    assert (shown["status"], shown["envelope"], view["dead"]) == ("dead", None, 0)
    assert "event is missing" in shown["last_error"]
    assert logged(caplog, "delivery failed")[-1].fields["error"] == shown["last_error"]
    assert "event is missing" in vigil.request("POST", f"/deliveries/{orphan['id']}/retry").message


@pytest.mark.parametrize("host", ["127.0.0.1", "named.test"])
@pytest.mark.one_engine
def test_a_formatter_that_raises_fails_that_delivery(
    vigil, receiver, names, host, monkeypatch, caplog
):
    def render(webhook, delivery_id, event, url, real=Webhook.render):
        return 1 / 0 if event.name == "gate.hold" else real(webhook, delivery_id, event, url)

    monkeypatch.setattr(Webhook, "render", render)
    names[host] = ["127.0.0.1"]
    webhook = vigil.webhook(f"http://{host}:{receiver.server_port}")
    vigil.publish("gate.hold")
    failed = attempted(vigil, webhook)
    assert failed["status"] == "pending"
    assert failed["last_error"].startswith("internal: VIGIL failed on this delivery with ZeroDiv")
    assert logged(caplog, "delivery failed")[0].exc_info[0] is ZeroDivisionError
    vigil.publish()
    assert attempted(vigil, webhook)["status"] == "delivered"


def test_an_event_that_cannot_be_read_stops_no_lane_and_no_replay(vigil, receiver):
    damaged, whole = (vigil.publish("gate.hold", action_id=n)["event_id"] for n in (1, 2))
    alter(vigil, "UPDATE events SET data = ? WHERE id = ?", b"{\xff", damaged)
    webhooks = [vigil.webhook(receiver.url, format="slack", agents=a) for a in (None, ["a*"])]
    for webhook in webhooks:
        vigil.post(path(webhook, "/replay"), {"since": "1h"})
        assert attempted(vigil, webhook)["event_id"] == whole
    error = eventually(lambda: vigil.deliveries(webhooks[0])[-1]["last_error"])
    assert error.startswith("internal: ")


def test_a_webhook_whose_settings_cannot_be_read_fails_alone(vigil, receiver, caplog):
    damaged, whole = (vigil.webhook(receiver.url) for _ in range(2))
    waiting_for_a_retry(vigil, receiver, [damaged, whole])
    alter(vigil, "UPDATE webhooks SET config = ? WHERE id = ?", b"\0" * 40, damaged["id"])
    vigil.restart()
    vigil.publish()
    vigil.advance("61s")
    settled(vigil, whole)
    assert "settings cannot be read" in attempted(vigil, damaged, 2)["last_error"]
    assert len(receiver.requests) == 2
    line = logged(caplog, "a webhook's stored settings cannot be read")[0]
    assert line.fields["webhook_id"] == damaged["id"]
    assert "cannot be read" in vigil.items("/webhooks")[1]["description"]
    assert vigil.request("PATCH", path(damaged), {"description": "x"}).status == 409
    assert vigil.request("POST", path(damaged, "/rotate"), {}).status == 409
    assert not vigil.delete(path(damaged))["active"]


def test_a_queue_row_that_breaks_its_commit_holds_up_only_its_webhook(vigil, receiver, caplog):
    damaged, whole = (vigil.webhook(receiver.url) for _ in range(2))
    waiting_for_a_retry(vigil, receiver, [damaged, whole])
    alter(vigil, "UPDATE queue SET failures = -100 WHERE webhook_id = ?", damaged["id"])
    receiver.answer = 500
    vigil.advance("61s")
    attempted(vigil, whole, 2)
    eventually(lambda: len(logged(caplog, "a webhook's queue cannot be updated")) >= 2)
    lines = [line.fields for line in logged(caplog, "a webhook's queue cannot be updated")]
    assert lines[:2] == [{"webhook_id": damaged["id"], "retry_seconds": s} for s in (0.5, 1)]
    vigil.publish()
    attempted(vigil, whole)


@pytest.mark.one_engine
def test_the_look_for_due_deliveries_outlives_a_fault(vigil, receiver, monkeypatch, caplog):
    webhook = vigil.webhook(receiver.url)
    waiting_for_a_retry(vigil, receiver, [webhook])
    with monkeypatch.context() as broken:
        broken.setattr(queue, "due_webhooks", lambda tx: 1 / 0)
        eventually(lambda: logged(caplog, "the look for due deliveries failed"))
    vigil.advance("61s")
    assert attempted(vigil, webhook, 2)["status"] == "delivered"


@pytest.mark.one_engine
def test_a_replay_that_raises_stops_no_other(vigil, receiver, monkeypatch, caplog):
    monkeypatch.setattr(replay, "_CHUNK", 2)
    events = publish_many(vigil, 10)
    broken, whole = (vigil.webhook(receiver.url) for _ in range(2))

    def send_missed(tx, webhook, found, real=replay._send_missed):
        return (
            1 / 0 if webhook.id == broken["id"] and events[2] in found else real(tx, webhook, found)
        )

    monkeypatch.setattr(replay, "_send_missed", send_missed)
    for webhook in (broken, whole):
        vigil.post(path(webhook, "/replay"), {"since": "1h"})
    settled(vigil, whole)
    assert len(vigil.deliveries(whole)) == 10
    assert logged(caplog, "a background job failed")[0].fields["webhook_id"] == broken["id"]


@pytest.mark.one_engine
def test_a_checkpoint_that_raises_stops_no_other_orgs(vigil, receiver, monkeypatch, caplog):
    def send_checkpoint(tx, org_id, data, real=checkpoints.send_checkpoint):
        return 1 / 0 if org_id == 1 else real(tx, org_id, data)

    monkeypatch.setattr(checkpoints, "send_checkpoint", send_checkpoint)
    for org in (vigil, vigil.new_org("other")):
        org.webhook(receiver.url, ["ledger.checkpoint"])
    assert receiver.wait_for(1)[0].json["org"] == "other"
    assert eventually(lambda: logged(caplog, "a background job failed"))[0].fields["org_id"] == 1


@pytest.mark.postgres_only
def test_a_locked_org_delays_no_others_deliveries(vigil, postgres, receiver):
    other, turnstile = vigil.new_org("other"), Turnstile()
    receiver.answer = lambda request: 200 if request.json["org"] == "other" else turnstile(request)
    webhook, others = vigil.webhook(receiver.url), other.webhook(receiver.url, max_concurrency=1)
    vigil.publish()
    receiver.wait_for(1)
    with locked(vigil):
        turnstile.let_through()
        wait_until_blocked(postgres)
        publish_many(other, 50)
        settled(other, others)
        assert vigil.get(path(webhook))["pending"] == 1
    settled(vigil, webhook)
    assert len(receiver.requests) == 51


@pytest.mark.one_engine
@pytest.mark.parametrize("trouble", [Unavailable("locked"), RuntimeError("broken")])
def test_one_orgs_failing_commits_delay_no_others_results(vigil, receiver, monkeypatch, trouble):
    db, other, struck = vigil.services.db, vigil.new_org("other"), threading.Event()
    over = threading.Event()

    async def write_grouped(operation, org_id, item, real=db.write_grouped, **options):
        if operation.__name__ == "sync_queue" and org_id == 1 and not over.is_set():
            struck.set()
            raise trouble
        return await real(operation, org_id, item, **options)

    monkeypatch.setattr(db, "write_grouped", write_grouped)
    webhook, others = vigil.webhook(receiver.url), other.webhook(receiver.url, max_concurrency=1)
    vigil.publish()
    assert struck.wait(30)
    publish_many(other, 50)
    settled(other, others)
    assert vigil.get(path(webhook))["pending"] == 1
    over.set()
    settled(vigil, webhook)
    assert len(receiver.requests) == 51

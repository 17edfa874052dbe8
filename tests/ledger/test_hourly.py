"""The `ledger.checkpoint` event."""

import json

import pytest

from vigil.ledger import checkpoint
from vigil.server.jobs.webhooks import send_checkpoints
from vigil.times import DAY
from vigil.webhooks.outbox import checkpoints

EVENT = "ledger.checkpoint"


def sent(vigil):
    """How many there have been, once the job has had its turn."""
    for target in vigil.call(vigil.services.db.read, send_checkpoints.find):
        vigil.call(send_checkpoints.step, vigil.services, *target)
    return len(vigil.items(f"/events?event={EVENT}"))


def test_a_subscriber_gets_a_signed_checkpoint_that_is_itself_recorded(vigil, receiver):
    vigil.webhook(receiver.url, [EVENT], agents=["billing-*"])
    data = receiver.wait_for(1)[0].json["data"]
    assert data["key"] == vigil.get("/ledger/key")["key"]
    assert checkpoint.verify(data["checkpoint"], data["key"]).size == data["size"]
    assert data["size"] < data["ledger_seq"]
    assert json.loads(vigil.get(f"/ledger/{data['ledger_seq']}")["entry"])["data"] == data


def test_it_comes_once_an_hour_across_restarts_with_no_catching_up(vigil, receiver):
    vigil.webhook(receiver.url, [EVENT])
    assert sent(vigil) == 1
    vigil.advance("59m")
    vigil.restart()
    assert sent(vigil) == 1
    vigil.advance("1m")
    assert sent(vigil) == 2
    vigil.advance("2d")
    assert [sent(vigil), sent(vigil)] == [3, 3]


def test_without_a_subscriber_there_is_none(vigil, receiver):
    vigil.webhook(receiver.url)
    assert sent(vigil) == 0
    webhook = vigil.webhook(receiver.url, [EVENT])
    assert sent(vigil) == 1
    vigil.delete(f"/webhooks/{webhook['id']}")
    vigil.advance("1h")
    assert sent(vigil) == 1


def test_a_clock_set_back_does_not_silence_it(vigil, receiver):
    vigil.webhook(receiver.url, [EVENT])
    assert sent(vigil) == 1
    vigil.clock.offset -= DAY
    assert sent(vigil) == 2


@pytest.mark.postgres_only
def test_of_several_nodes_that_find_it_due_one_sends_it(start_vigil, receiver):
    first = start_vigil()
    nodes = [first, start_vigil(clock=first.clock), start_vigil(clock=first.clock)]
    first.webhook(receiver.url, [EVENT])
    assert sent(first) == 1
    [earlier] = first.items(f"/events?event={EVENT}")
    first.advance("1h")
    for node in nodes:
        node.call(node.services.db.write, checkpoints.send_checkpoint, 1, dict(earlier["data"]))
    assert [sent(node) for node in nodes] == [2, 2, 2]

import threading
from itertools import islice
from uuid import UUID

from tests.support.receiver import Receiver
from tests.support.waiting import eventually
from vigil.webhooks.outbox.lifecycle import delivery_ids

EVENT = {"event": "gate.alert", "data": {"agent_id": "assistant"}}


def hang(receiver):
    """Makes the receiver hold each request until the returned event is set."""
    let_go = threading.Event()
    receiver.answer = lambda _: let_go.wait(60) and 200
    return let_go


def settled(vigil, webhook):
    return eventually(lambda: vigil.get(f"/webhooks/{webhook['id']}")["pending"] == 0)


def ids(receiver):
    return [request.headers["X-VIGIL-Delivery"] for request in receiver.requests]


def test_a_backlog_is_sent_once_each_over_reused_connections(vigil, receiver):
    webhook = vigil.webhook(receiver.url, max_concurrency=4)
    vigil.post("/events", [EVENT] * 1000)
    settled(vigil, webhook)

    assert len(ids(receiver)) == len(set(ids(receiver))) == 1000
    assert len({request.client_port for request in receiver.requests}) <= 4


def test_a_hanging_receiver_delays_no_other_and_holds_little_in_memory(vigil, receiver):
    with Receiver() as hanging:
        let_go = hang(hanging)
        stuck = vigil.webhook(hanging.url, ["gate.alert"], max_concurrency=5)
        vigil.webhook(receiver.url, ["gate.hold"])
        for _ in range(3):
            vigil.post("/events", [EVENT] * 1000)
        hanging.wait_for(5)
        vigil.publish("gate.hold")

        receiver.wait_for(1)
        assert len(hanging.requests) == 5
        assert len(vigil.services.dispatcher.lanes[stuck["id"]].held) <= 20
        let_go.set()


def test_a_request_in_flight_is_not_sent_again_even_when_the_clock_jumps(vigil, receiver):
    let_go = hang(receiver)
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    receiver.wait_for(1)
    [claim] = vigil.services.dispatcher.lanes[webhook["id"]].held.values()
    first_lease = claim.lease
    vigil.advance("1h")
    eventually(lambda: claim.lease != first_lease)
    let_go.set()
    settled(vigil, webhook)

    [delivery] = vigil.deliveries(webhook)
    assert (delivery["status"], delivery["attempts"], len(receiver.requests)) == ("delivered", 1, 1)


def test_a_backlog_goes_on_when_the_clock_steps_back(vigil, receiver):
    let_go = hang(receiver)
    webhook = vigil.webhook(receiver.url, max_concurrency=1)
    vigil.post("/events", [EVENT] * 20)
    vigil.clock.offset -= 3_600_000
    let_go.set()
    settled(vigil, webhook)

    assert len(set(ids(receiver))) == 20


def test_deactivating_cancels_all_but_the_request_in_flight(vigil, receiver):
    let_go = hang(receiver)
    webhook = vigil.webhook(receiver.url, max_concurrency=1)
    for _ in range(3):
        vigil.post("/events", [EVENT] * 1000)
    receiver.wait_for(1)
    vigil.delete(f"/webhooks/{webhook['id']}")
    settled(vigil, webhook)
    let_go.set()
    eventually(lambda: not vigil.services.dispatcher.lanes[webhook["id"]].held)

    assert len(vigil.deliveries(webhook, "status=cancelled&limit=1000")) == 2999
    assert len(vigil.deliveries(webhook, "status=delivered")) == 1
    assert len(receiver.requests) == 1


def test_a_clean_stop_repeats_nothing_and_strands_nothing(vigil, receiver):
    webhook = vigil.webhook(receiver.url, max_concurrency=2)
    vigil.post("/events", [EVENT] * 600)
    receiver.wait_for(10)
    vigil.restart()
    settled(vigil, webhook)

    assert len(ids(receiver)) == len(set(ids(receiver))) == 600


def test_a_stop_gives_back_a_request_that_will_not_end(vigil, receiver, monkeypatch):
    monkeypatch.setattr("vigil.webhooks.dispatch.dispatcher._STOP_SECONDS", 0.05)
    let_go = hang(receiver)
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    receiver.wait_for(1)
    receiver.answer = 200
    vigil.restart()
    settled(vigil, webhook)
    let_go.set()

    [delivery] = vigil.deliveries(webhook)
    assert (delivery["status"], delivery["attempts"]) == ("delivered", 1)
    assert ids(receiver) == [delivery["id"]] * 2


def test_a_commits_ids_stay_distinct_past_the_end_of_their_counter():
    made = list(islice(delivery_ids(1_700_000_000_000), 70_000))

    assert len(set(made)) == len(made)
    assert {(UUID(each).version, str(UUID(each)) == each) for each in made} == {(7, True)}

"""VIGIL sends no more than a receiver can take."""

import threading
import time

import pytest

from tests.support.waiting import eventually
from tests.webhooks.parts import RawServer, attempted, path, publish_many, read_request, settled

pytestmark = pytest.mark.one_engine

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "1"}], ids=["bare", "retry-after"])
def test_a_receiver_that_limits_the_rate_loses_nothing(start_vigil, receiver, headers):
    vigil, lock, accepted = start_vigil(retry_schedule=(100,) * 5), threading.Lock(), []

    def ten_a_second(_):
        with lock:
            if sum(time.monotonic() - at < 1 for at in accepted) >= 10:
                return 429, headers, b""
            accepted.append(time.monotonic())
            return 200

    receiver.answer = ten_a_second
    webhook = vigil.webhook(receiver.url)
    publish_many(vigil, 40)
    assert (settled(vigil, webhook)["dead"], len(accepted)) == (0, 40)
    attempts = sum(delivery["attempts"] for delivery in vigil.deliveries(webhook))
    assert 40 < attempts == len(receiver.requests) < 90


def test_every_429_is_one_of_the_attempts(start_vigil, receiver):
    vigil = start_vigil(retry_schedule=(100, 100))
    receiver.answer = 429
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    assert settled(vigil, webhook)["dead"] == 1
    assert vigil.deliveries(webhook)[0]["attempts"] == len(receiver.requests) == 3


@pytest.mark.parametrize("new_ones_answer", [False, True])
def test_a_request_on_stale_connections_is_sent_again_only_once(vigil, new_ones_answer):
    together, stale, received = threading.Barrier(8), threading.Event(), []

    def serve(connection):
        pooled = not stale.is_set()
        while request := read_request(connection):
            if not stale.is_set():
                together.wait(30)
            else:
                received.append(request)
                if pooled or not new_ones_answer:
                    return
            connection.sendall(OK)

    with RawServer(serve) as server:
        webhook = vigil.webhook(server.url)
        tests = [
            threading.Thread(target=vigil.post, args=(path(webhook, "/test"),)) for _ in range(8)
        ]
        for test in tests:
            test.start()
        eventually(lambda: not any(test.is_alive() for test in tests))
        stale.set()
        vigil.publish()
        delivery = attempted(vigil, webhook)
    assert (len(received), delivery["attempts"]) == (2, 1)
    if new_ones_answer:
        assert delivery["status"] == "delivered"
    else:
        assert delivery["last_error"].startswith("reset: ")

"""Receivers and networks that misbehave, and what `last_error` says of each."""

import socket
import threading
import time
from contextlib import suppress
from email.utils import formatdate

import pytest

from tests.support.process import served
from tests.support.receiver import Receiver
from tests.support.waiting import eventually
from tests.webhooks.parts import (
    HANGS,
    RawServer,
    attempted,
    path,
    ping,
    publish_many,
    read_request,
    seconds,
    settled,
)
from vigil.webhooks.transport import sender

pytestmark = pytest.mark.one_engine

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_a_failure_that_names_it_and_is_not_followed(vigil, receiver, status):
    with Receiver() as elsewhere:
        receiver.answer = (status, {"Location": f"{elsewhere.url}/private?key=hidden"}, b"")
        result = ping(vigil, receiver.url)
    assert (result["delivered"], result["status_code"]) == (False, status)
    assert result["error"].startswith(f"HTTP {status}: a redirect to http://127.0.0.1, never")
    assert elsewhere.requests == []


@pytest.mark.parametrize("location", ["", "//[", "http://\xff\x01/", "mailto:a", "/relative"])
def test_a_redirect_to_nowhere_is_still_named(vigil, receiver, location):
    receiver.answer = (302, {"Location": location}, b"")
    assert ping(vigil, receiver.url)["error"].startswith("HTTP 302: a redirect")


@pytest.mark.parametrize("first", ["::1", "127.0.0.2"])
def test_a_name_is_reached_at_whichever_address_listens(vigil, receiver, names, first):
    names["both.test"] = [first, "127.0.0.1"]
    with socket.socket(socket.AF_INET6 if ":" in first else socket.AF_INET) as closed:
        with suppress(OSError):  # a machine without that address has no listener on it either
            closed.bind((first, receiver.server_port))
        assert ping(vigil, f"http://both.test:{receiver.server_port}")["delivered"]
    assert receiver.requests[0].headers["Host"] == f"both.test:{receiver.server_port}"


@pytest.mark.parametrize(
    ("framing", "piece", "pause"),
    [
        (b"Content-Length: 1000000000", b"x" * 65536, 0),
        (b"Transfer-Encoding: chunked", b"400\r\n" + b"x" * 1024 + b"\r\n", 0),
        (b"Content-Encoding: gzip", b"x" * 1024, 0.2),
    ],
    ids=["gigabyte", "endless", "dripping"],
)
def test_a_200_with_an_endless_body_is_delivered_after_a_bounded_read(vigil, framing, piece, pause):
    hung_up = threading.Event()

    def flood(connection):
        read_request(connection)
        connection.sendall(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % framing)
        try:
            for _ in range(15_000):
                connection.sendall(piece)
                time.sleep(pause)
        except OSError:
            hung_up.set()

    with RawServer(flood) as server:
        webhook = vigil.webhook(server.url)
        vigil.publish()
        delivery = vigil.get(f"/deliveries/{attempted(vigil, webhook)['id']}")
        assert hung_up.wait(10)
    assert (delivery["status"], delivery["attempts"]) == ("delivered", 1)
    assert delivery["history"][0]["reply"] == "x" * 1024


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (b"", "reset: "),
        (b"220 mail ready\r\n", "protocol: "),
        (b"HTTP/1.1 abc\r\n\r\n", "protocol: "),
        (b"HTTP/1.1 100 Continue\r\n\r\n", "reset: "),
        (b"HTTP/1.1 500 \xff\r\nContent-Length: 9\r\n\r\ncut", "HTTP 500"),
        (b"HTTP/1.1 500 No\r\nX: " + b"x" * 200_000, "HTTP 500"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, None),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\ncut", None),
    ],
    ids=range(8),
)
def test_a_broken_answer_is_an_ordinary_attempt(vigil, answer, error):
    with RawServer(lambda peer: read_request(peer) and peer.sendall(answer)) as server:
        result = ping(vigil, server.url)
    assert result["error"].startswith(error) if error else result["delivered"]


def test_a_name_that_does_not_resolve_is_an_ordinary_failed_attempt(vigil):
    webhook = vigil.webhook("https://nowhere.test/private?key=hidden")
    vigil.publish()
    delivery = attempted(vigil, webhook)
    assert (delivery["status"], delivery["last_status_code"]) == ("pending", None)
    assert delivery["last_error"].startswith("dns: the name in https://nowhere.test does not")


def test_a_look_up_that_hangs_times_out(start_vigil, names):
    names["slow.test"] = HANGS
    assert ping(start_vigil(delivery_timeout=200), "https://slow.test")["error"].startswith("dns: ")


def test_a_closed_port_is_named_as_refused(vigil):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = ping(vigil, f"http://127.0.0.1:{closed.getsockname()[1]}")["error"]
    assert error.startswith("refused: connection refused by http://127.0.0.1;")


def test_a_time_out_says_whether_a_connection_was_made(start_vigil):
    vigil = start_vigil(delivery_timeout=200)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        assert ping(vigil, f"http://{place}")["error"].startswith("timeout: no answer")
        assert ping(vigil, f"https://{place}")["error"].startswith("timeout: no connection")


def test_a_hanging_receiver_or_name_with_a_backlog_delays_no_other(start_vigil, receiver, names):
    vigil = start_vigil(delivery_timeout=600_000)
    names["slow.test"] = HANGS
    with Receiver() as hanging:
        hanging.answer = lambda _: hanging.closing.wait() and 200
        vigil.webhook(hanging.url, ["gate.alert"], max_concurrency=3)
        slow = vigil.webhook("https://slow.test", ["gate.alert"])
        publish_many(vigil, 2000)
        hanging.wait_for(3)
        healthy = vigil.webhook(receiver.url, ["gate.hold"])
        publish_many(vigil, 20, "gate.hold")
        settled(vigil, healthy)
        assert (len(receiver.requests), len(hanging.requests)) == (20, 3)
        vigil.delete(path(slow))


def test_an_answer_just_inside_the_time_out_is_not_overlapped(start_vigil, receiver):
    vigil = start_vigil(delivery_timeout=2000, retry_schedule=(1,))
    receiver.answer = lambda _: time.sleep(1.5) or 200
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    assert attempted(vigil, webhook)["status"] == "delivered"
    assert len(receiver.requests) == 1


def test_a_request_cut_off_by_a_kill_is_sent_again_with_its_id(settings, receiver, tmp_path):
    receiver.answer = lambda _: receiver.closing.wait() and 200
    with served(settings, tmp_path / "first.log") as (_, org):
        webhook = org.webhook(receiver.url)
        org.publish()
        receiver.wait_for(1)
    receiver.answer = 200
    with served(settings, tmp_path / "second.log") as (_, org):
        assert attempted(org, webhook)["status"] == "delivered"
    first, second = receiver.requests
    assert first.body == second.body


@pytest.mark.parametrize("noticed", [True, False])
def test_a_kept_connection_that_the_receiver_closed_is_replaced_at_once(vigil, noticed):
    def answer_once(connection):
        read_request(connection)
        connection.sendall(OK)
        if not noticed:  # it closes only as the next request arrives
            connection.recv(1)

    with RawServer(answer_once) as server:
        webhook = vigil.webhook(server.url)
        for _ in range(3):
            vigil.publish()
            assert attempted(vigil, webhook)["status"] == "delivered"


def test_a_thousand_deliveries_share_a_few_connections(vigil, receiver):
    receiver.answer = (200, {"Set-Cookie": "session=1"}, b"thanks" * 500)
    vigil.webhook(receiver.url, max_concurrency=4)
    publish_many(vigil, 1000)
    requests = receiver.wait_for(1000)
    assert len({request.client_port for request in requests}) <= 4
    assert not any(request.headers["Cookie"] for request in requests)


def test_idle_connections_make_way_within_the_limit_of_files(start_vigil, names, monkeypatch):
    monkeypatch.setattr(sender, "_MOST_OPEN_FILES", 32)
    vigil, connections = start_vigil(), set()

    def answer_all(connection):
        connections.add(connection)
        while read_request(connection):
            connection.sendall(OK)
        connections.remove(connection)

    with RawServer(answer_all) as server:
        for number in range(60):
            names[f"host-{number}.test"] = ["127.0.0.1"]
            vigil.webhook(f"http://host-{number}.test:{server.port}")
        vigil.publish()
        eventually(lambda: not any(webhook["pending"] for webhook in vigil.items("/webhooks")))
        eventually(lambda: 0 < len(connections) <= 18, seconds=5)


def test_a_url_and_a_large_body_are_sent_exactly(vigil, receiver):
    target = "/a%2Fb/../c?sp=%2Frun&sig=a%2Bb+c~&list[]=1"
    vigil.webhook(f" {receiver.url}{target}&city=Köln#part\n")
    vigil.publish(reason="x" * 250_000)
    [request] = receiver.wait_for(1)
    assert request.path == f"{target}&city=K%C3%B6ln"
    assert len(request.json["data"]["reason"]) == 250_000


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_pauses_other_sends_and_leaves_the_schedule(vigil, receiver, status):
    arrivals = []

    def limited_once(_):
        arrivals.append(time.monotonic())
        return (status, {"Retry-After": "1"}, b"") if len(arrivals) == 1 else 200

    receiver.answer = limited_once
    webhook = vigil.webhook(receiver.url, max_concurrency=1)
    publish_many(vigil, 2)
    receiver.wait_for(2)
    eventually(lambda: len(arrivals) == 2)
    assert arrivals[1] - arrivals[0] >= 1
    failed = vigil.deliveries(webhook)[-1]
    assert 60 <= seconds(failed["next_attempt_at"]) - seconds(failed["created_at"]) < 70


def test_a_pause_is_a_minute_at_most_and_only_for_429_and_503(vigil, receiver):
    pauses = []
    vigil.services.dispatcher.observers.append(lambda *seen: pauses.append(seen[-1].pause))
    cases = [
        (429, "86400", 60),
        (503, formatdate(time.time() + 3600, usegmt=True), 60),
        (503, formatdate(0, usegmt=True), 0),
        (429, "-5", 0),
        (429, "soon", 0),
        (500, "30", 0),
    ]
    for number, (status, header, _) in enumerate(cases):
        receiver.answer = (status, {"Retry-After": header}, b"")
        webhook = vigil.webhook(receiver.url, agents=[f"agent-{number}"])
        vigil.publish(agent_id=f"agent-{number}")
        attempted(vigil, webhook)
    assert pauses == [pause for *_, pause in cases]

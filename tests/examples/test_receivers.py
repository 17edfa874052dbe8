"""The example receivers, each run as its README says."""

import json
import os
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from tests.support.node import REPOSITORY, TYPESCRIPT, node_with
from tests.support.waiting import eventually
from vigil import sign

EXAMPLES = REPOSITORY / "examples" / "receivers"
SECRET = "whsec_examples"


class Example:
    def __init__(self, framework, folder):
        self.framework = framework
        self.folder = folder
        self.events = folder / "events.jsonl"
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]

    def command(self):
        if self.framework == "express":
            node = node_with(TYPESCRIPT / "dist", EXAMPLES / "express" / "node_modules")
            return [node, EXAMPLES / "express" / "receiver.mjs"]
        pytest.importorskip(self.framework)
        return [sys.executable, EXAMPLES / f"{self.framework}_receiver.py"]

    @contextmanager
    def running(self, secret=SECRET):
        environment = os.environ | {"VIGIL_WEBHOOK_SECRET": secret, "PORT": str(self.port)}
        with subprocess.Popen(self.command(), cwd=self.folder, env=environment) as process:
            try:
                eventually(lambda: self.listening() or process.poll() is not None)
                assert process.returncode is None
                yield self
            finally:
                process.kill()

    def listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def post(self, body, headers=None):
        if headers is None:
            headers = {"X-VIGIL-Signature": sign(SECRET, body)}
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(
                "POST", "/vigil", body, {"Content-Type": "application/json"} | headers
            )
            return connection.getresponse().status

    def handled(self):
        return [json.loads(line) for line in self.events.read_bytes().splitlines()]


@pytest.fixture(scope="module", params=["flask", "fastapi", "django", "express"])
def framework(request):
    return request.param


@pytest.fixture(scope="module")
def started(framework, tmp_path_factory):
    with Example(framework, tmp_path_factory.mktemp(framework)).running() as example:
        yield example


@pytest.fixture
def example(started):
    started.events.write_text("")
    return started


def envelope(reason="₹500 🚨"):
    """Laid out so that parsing and serializing it again changes its bytes."""
    return f'{{ "id":"{uuid.uuid4()}",\n "data":{{"bii":1.0,"reason":"{reason}"}}}}'.encode()


def test_the_largest_event_is_verified_raw_and_handled(example):
    body = envelope("₹" * (256 * 1024 // 3))
    assert example.post(body) == 204
    assert example.handled() == [json.loads(body)]


def test_a_forged_stale_or_unsigned_request_is_refused(example):
    body = envelope()
    for header in [sign("whsec_other", body), sign(SECRET, body, 5), "é"]:
        assert example.post(body, {"X-VIGIL-Signature": header}) == 401
    assert example.post(body, {}) == 401
    assert example.post(b"", {}) == 401
    assert example.handled() == []


def test_a_repeat_is_dropped_whatever_its_unsigned_delivery_header(example):
    body = envelope()
    for delivery in ["one", "another"]:
        headers = {"X-VIGIL-Signature": sign(SECRET, body), "X-VIGIL-Delivery": delivery}
        assert example.post(body, headers) == 204
    assert example.handled() == [json.loads(body)]


def test_repeats_at_the_same_moment_are_handled_once(example):
    body = envelope()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(example.post, [body] * 8)) == [204] * 8
    assert example.handled() == [json.loads(body)]


def test_a_failed_handling_is_not_remembered_as_done(example):
    body = envelope()
    example.events.unlink()
    example.events.mkdir()  # so that appending to it fails
    status = example.post(body)
    example.events.rmdir()
    assert status == 500
    assert example.post(body) == 204
    assert example.handled() == [json.loads(body)]


def test_a_repeat_is_dropped_after_a_restart(framework, tmp_path):
    example, body = Example(framework, tmp_path), envelope()
    for _ in range(2):
        with example.running():
            assert example.post(body) == 204
    assert example.handled() == [json.loads(body)]


@pytest.mark.one_engine
def test_a_real_servers_delivery_is_handled_once_when_sent_twice(framework, tmp_path, vigil):
    example = Example(framework, tmp_path)
    webhook = vigil.webhook(f"http://127.0.0.1:{example.port}/vigil")
    with example.running(webhook["secret"]):
        vigil.publish(reason="₹500 🚨")
        [delivery] = eventually(lambda: vigil.deliveries(webhook, "status=delivered"))
        vigil.post(f"/deliveries/{delivery['id']}/retry")
        [again] = eventually(lambda: vigil.deliveries(webhook, "status=delivered"))
    assert again["attempts"] == 2
    assert [each["id"] for each in example.handled()] == [delivery["id"]]

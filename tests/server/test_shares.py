"""One key's flood costs only that key, and an agent can always be stopped."""

import json
import resource
import select
import socket
from contextlib import ExitStack, closing
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest

from tests.faults.machine import can_mount, fill, small_disk
from tests.support.metrics import scrape
from tests.support.process import served
from tests.support.waiting import eventually

MIB = 2**20
LARGE = {"tool": "write", "args": {"text": "x" * 2_000_000}}
SMALL = {"tool": "read", "args": {}}


def begin(api, path, body, stated=None):
    """Sends a POST, or with `stated` only its beginning, and leaves the answer unread."""
    url, text = urlsplit(api.url), body if isinstance(body, bytes) else json.dumps(body).encode()
    connection = socket.create_connection((url.hostname, url.port), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: vigil\r\nAuthorization: Bearer {api.key}\r\n"
    connection.sendall(f"{head}Content-Length: {stated or len(text)}\r\n\r\n".encode() + text)
    return connection


def answer(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response


def answered(connections):
    poll = select.poll()
    for connection in connections:
        poll.register(connection, select.POLLIN)
    ready = dict(poll.poll(0))
    return [connection for connection in connections if connection.fileno() in ready]


@pytest.fixture
def sockets():
    """Closes the connections that it is given."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4096, hard)), hard))
    with ExitStack() as stack:
        yield lambda opened: [stack.enter_context(closing(each)) for each in opened]


def test_a_key_that_stores_too_much_is_slowed_alone(start_vigil, caplog):
    vigil = start_vigil(key_storage=4 * MIB)
    vigil.put("/policy", {"default": "pass"})
    greedy, other = vigil.new_key("agent", name="greedy", agent_id="a"), vigil.agent("b")

    replies = [greedy.request("POST", "/actions", LARGE) for _ in range(5)]

    assert [reply.status for reply in replies] == [200, 200, 200, 429, 429]
    assert "4 MiB for a minute" in replies[-1].message
    assert len(vigil.items("/actions?agent_id=a")) == 3
    assert other.post("/actions", LARGE)["allowed"]
    assert greedy.post("/actions", SMALL)["allowed"]
    [line] = [record.fields for record in caplog.records if "past its share" in record.message]
    assert (line["key"], line["limit"]) == ("greedy", "stored_bytes")
    throttled = scrape(vigil)("vigil_throttled_total", key_id=str(line["key_id"]))
    assert throttled == 2
    assert scrape(vigil.new_org("other"))("vigil_throttled_total") is None
    vigil.advance(f"{replies[-1].headers['Retry-After']}s")
    assert greedy.post("/actions", LARGE)["allowed"]


@pytest.mark.one_engine
def test_a_batch_of_small_events_does_not_count_as_stored(start_vigil):
    vigil = start_vigil(key_storage=MIB // 4)
    batch = [{"event": "gate.alert", "data": {"agent_id": "a", "reason": "x" * 400}}] * 400
    assert {vigil.request("POST", "/events", batch).status for _ in range(5)} == {202}


@pytest.mark.one_engine
def test_an_admin_past_its_share_of_requests_can_still_stop_an_agent(vigil, sockets):
    agent, reviewer = vigil.agent(), vigil.new_key("review")
    hold = agent.post("/actions", SMALL)["action_id"]
    key_id = agent.get("/keys/self")["id"]

    sockets(begin(vigil, "/events", b"{", stated=100) for _ in range(1024))

    eventually(lambda: vigil.request("GET", "/agents").status == 429)
    assert vigil.request("GET", "/agents").headers["Retry-After"] == "1"
    assert reviewer.get("/agents")["items"]
    assert vigil.get("/healthz")["status"] == "ok"
    assert vigil.post(f"/actions/{hold}/review", {"outcome": "rejected"})["review"] == "rejected"
    assert vigil.post("/agents/assistant/collapse")["state"] == "collapsed"
    assert vigil.delete(f"/keys/{key_id}")["revoked_at"]


@pytest.mark.one_engine
def test_large_calls_cannot_all_wait_in_memory(vigil, sockets):
    agent = vigil.agent()
    agent.post("/actions", LARGE)

    waits = sockets(begin(agent, "/actions", LARGE | {"wait": 60}) for _ in range(12))

    eventually(lambda: len(answered(waits)) >= 8)
    for response in map(answer, answered(waits)):
        assert response.headers["Retry-After"]
        assert response.status == 429 or json.load(response)["review"] == "pending"


@pytest.mark.one_engine
def test_one_keys_waits_leave_files_for_others(settings, tmp_path, sockets, receiver):
    with served(settings, tmp_path / "log", open_files=1024) as (_, org):
        agent, other = org.agent(), org.agent("other")
        hold = agent.post("/actions", SMALL)["action_id"]
        webhook = org.webhook(receiver.url)

        waits = sockets(begin(agent, "/actions", SMALL | {"wait": 60}) for _ in range(1100))

        eventually(lambda: len(answered(waits)) > 800)
        assert other.post("/actions", SMALL)["review"] == "pending"
        [delivery] = eventually(lambda: org.deliveries(webhook, "status=delivered"))
        assert delivery["attempts"] == 1
        turned_back = agent.request("POST", "/actions", SMALL | {"wait": 60})
        assert (turned_back.json["action_id"], turned_back.json["review"]) == (hold, "pending")
        assert turned_back.headers["Retry-After"] == "1"


@pytest.mark.one_engine
def test_a_platform_key_can_hold_more_waits_than_one_agent(vigil, sockets):
    platform = vigil.agent("*")
    call = SMALL | {"agent_id": "a"}
    hold = platform.post("/actions", call)["action_id"]

    waits = []
    for _ in range(12):
        waits += sockets(begin(platform, "/actions", call | {"wait": 60}) for _ in range(100))
        platform.post("/actions", call)

    assert answered(waits) == []
    vigil.post(f"/actions/{hold}/review", {"outcome": "rejected"})
    assert {json.load(answer(wait))["review"] for wait in waits} == {"rejected"}


@pytest.mark.one_engine
def test_a_large_body_without_a_key_is_refused_before_it_is_read(vigil, sockets):
    [unfinished] = sockets([begin(vigil, "/console/sign-in", b"key=", stated=2 * MIB - 1)])
    unfinished.settimeout(20)
    assert answer(unfinished).status == 413


@pytest.mark.one_engine
@pytest.mark.parametrize("path", ["/console/sign-in", "/events"])
def test_a_body_that_never_ends_times_out(vigil, sockets, monkeypatch, path):
    monkeypatch.setattr("vigil.server.door.admission.BODY_SECONDS", 0.05)
    [unfinished] = sockets([begin(vigil, path, b"{", stated=100)])
    assert answer(unfinished).status == 408


@pytest.mark.one_engine
def test_headers_that_never_end_lose_their_connection(vigil, sockets):
    url = urlsplit(vigil.url)
    [stalled] = sockets([socket.create_connection((url.hostname, url.port))])
    stalled.sendall(b"GET /healthz HTTP/1.1\r\n")
    vigil.get("/healthz")

    async def pass_a_minute():
        vigil.services.door.connections.drop_stalled(60)

    vigil.call(pass_a_minute)

    assert eventually(lambda: answered([stalled]))


def test_a_collapsed_agent_leaves_only_a_hash_of_large_arguments(vigil):
    agent = vigil.agent()
    vigil.post("/agents/assistant/collapse")

    large, small = (agent.post("/actions", call) for call in (LARGE, SMALL))

    assert large["gate_status"] == small["gate_status"] == "collapse"
    assert vigil.get(f"/actions/{large['action_id']}")["args"] is None
    assert vigil.get(f"/actions/{small['action_id']}")["args"] == {}


def test_a_collapsed_agent_cannot_write_without_end(vigil, monkeypatch):
    monkeypatch.setattr("vigil.gate.decisions.known_agents.REFUSALS_AT_ONCE", 3)
    monkeypatch.setattr("vigil.gate.decisions.known_agents.REFUSALS_A_MINUTE", 1)
    vigil.put("/policy", {"default": "pass"})
    agent = vigil.agent()
    vigil.post("/agents/assistant/collapse")

    replies = [agent.request("POST", "/actions", SMALL) for _ in range(6)]

    assert [reply.status for reply in replies] == [200] * 4 + [429] * 2
    assert "collapsed" in replies[-1].message
    assert len(vigil.items("/actions")) == 1 + 4
    vigil.post("/agents/assistant/restore")
    assert agent.post("/actions", SMALL)["allowed"]


@pytest.mark.one_engine
@pytest.mark.skipif(not can_mount(), reason="it needs the right to mount a tmpfs")
def test_an_agent_can_be_stopped_on_a_nearly_full_disk(start_vigil, tmp_path, caplog):
    (disk := tmp_path / "disk").mkdir()
    with small_disk(disk):
        vigil = start_vigil(data_dir=disk / "data")
        agent = vigil.agent()
        hold, key_id = agent.post("/actions", SMALL)["action_id"], agent.get("/keys/self")["id"]
        assert scrape(vigil)("vigil_disk_nearly_full") == 0

        fill(disk, leaving=16 * MIB)

        eventually(lambda: agent.request("POST", "/actions", SMALL).status == 503)
        assert any("nearly full" in str(vars(record).get("fields")) for record in caplog.records)
        assert scrape(vigil)("vigil_disk_nearly_full") == 1
        assert "nearly full" in vigil.get("/healthz")["warning"]
        assert vigil.request("POST", "/console/sign-in", f"key={vigil.key}").status == 303
        assert vigil.post(f"/actions/{hold}/review", {"outcome": "rejected"})["reviewer"]
        assert vigil.post("/agents/assistant/collapse")["state"] == "collapsed"
        assert vigil.delete(f"/keys/{key_id}")["revoked_at"]
        vigil.stop()

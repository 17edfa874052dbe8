import hashlib
import json
import socket

import pytest

from tests.support.waiting import eventually

CALL = {"tool": "send_money", "args": {"to": "stranger"}, "context": {"cwd": "/repo"}}


def test_only_reviewers_see_arguments(vigil):
    agent = vigil.agent()
    path = f"/actions/{agent.post('/actions', CALL)['action_id']}"
    shown = vigil.new_key("review").get(path)

    assert (shown["args"], shown["context"]) == (CALL["args"], CALL["context"])
    for other in (agent, vigil.new_key("read")):
        assert b"stranger" not in other.request("GET", path).body
        assert b"stranger" not in other.request("GET", "/actions").body


def test_the_ledger_holds_a_salted_hash_that_a_reviewer_can_check(vigil):
    answer = vigil.agent().post("/actions", CALL)
    salt = bytes.fromhex(vigil.get(f"/actions/{answer['action_id']}")["salt"])
    entry = vigil.get(f"/ledger/{answer['ledger_seq']}")["entry"]

    expected = hashlib.sha256(salt + b'{"to":"stranger"}\n{"cwd":"/repo"}').hexdigest()
    assert json.loads(entry)["args_sha256"] == expected and "stranger" not in entry


def test_an_agent_sees_and_speaks_for_itself_alone(vigil):
    mine, other = vigil.agent("mine"), vigil.agent("other")
    own, foreign = mine.post("/actions", CALL), other.post("/actions", CALL)

    assert [one["action_id"] for one in mine.items("/actions")] == [own["action_id"]]
    assert mine.items("/actions?agent_id=other") == []
    assert mine.request("GET", f"/actions/{foreign['action_id']}").status == 404
    assert mine.request("POST", "/actions", CALL | {"agent_id": "other"}).status == 403
    verdict = {"outcome": "released"}
    assert mine.request("POST", f"/actions/{own['action_id']}/review", verdict).status == 403


def test_a_platform_key_must_name_the_agent(vigil):
    platform = vigil.agent("*")
    platform.post("/actions", CALL | {"agent_id": "worker-7"})

    assert platform.request("POST", "/actions", CALL).status == 422
    assert [one["agent_id"] for one in vigil.items("/agents")] == ["worker-7"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"tool":"a","args":{"to":', 400, "JSON"),
        ('{"tool":"a","args":"{\\"to\\":"}', 422, "args"),
        ('{"tool":"a","args":{"to":"me","to":"you"}}', 422, "'to'"),
        ('{"tool":"a\\n","args":{}}', 422, "tool"),
        ('{"tool":"a","args":{},"wait":61}', 422, "wait"),
        ('{"tool":"a"}', 422, "args"),
    ],
)
def test_a_malformed_call_is_refused_and_not_recorded(vigil, body, status, cause):
    vigil.put("/policy", "default: pass")
    reply = vigil.agent().request("POST", "/actions", body)

    assert reply.status == status and cause in reply.message
    assert vigil.items("/actions") == []


def test_lists_filter_by_review_and_agent(vigil):
    first, second = vigil.agent("first"), vigil.agent("second")
    ids = [
        agent.post("/actions", {"tool": "pay", "args": {"n": n}})["action_id"]
        for n, agent in enumerate([first, second, first, first])
    ]
    vigil.post(f"/actions/{ids[0]}/review", {"outcome": "escalated"})
    vigil.post(f"/actions/{ids[2]}/review", {"outcome": "rejected"})

    def listed(query):
        return [ids.index(one["action_id"]) for one in vigil.items(f"/actions?limit=1&{query}")]

    assert listed("review=pending") == [3, 1]
    assert listed("review=open&agent_id=first") == [3, 0]
    assert listed("agent_id=first") == [3, 2, 0]


def test_a_waiter_that_has_gone_uses_nothing(vigil):
    agent, body = vigil.agent(), json.dumps(CALL | {"wait": 60})
    waiting = vigil.services.gate.waiters._waiting
    with socket.create_connection(("127.0.0.1", int(vigil.url.rpartition(":")[2]))) as client:
        head = f"POST /actions HTTP/1.1\r\nHost: vigil\r\nAuthorization: Bearer {agent.key}\r\n"
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(lambda: waiting)
    eventually(lambda: not waiting)
    [held] = vigil.items("/actions")
    vigil.post(f"/actions/{held['action_id']}/review", {"outcome": "released"})

    assert agent.post("/actions", CALL)["allowed"]


def test_old_arguments_are_erased_but_not_from_under_a_reviewer(start_vigil):
    vigil = start_vigil(keep_args=60_000)
    vigil.put("/policy", "rules: [{id: reads, when: tool == 'read', then: pass}]")
    agent = vigil.agent()
    held = f"/actions/{agent.post('/actions', CALL)['action_id']}"
    old = f"/actions/{agent.post('/actions', CALL | {'tool': 'read'})['action_id']}"
    vigil.advance("61s")
    recent = f"/actions/{agent.post('/actions', CALL | {'tool': 'read'})['action_id']}"

    eventually(lambda: vigil.get(old)["args"] is None)
    assert vigil.get(held)["args"] == vigil.get(recent)["args"] == CALL["args"]
    assert vigil.post(f"{held}/review", {"outcome": "released"})["args"] is None
    assert agent.post("/actions", CALL)["allowed"]

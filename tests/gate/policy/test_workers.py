"""Costly calls share the worker processes, and the server's own trouble is never a verdict."""

import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

import psutil
import pytest

from tests.support.process import served
from tests.support.waiting import eventually

pytestmark = pytest.mark.one_engine

CUBIC = "args.l.all(x, args.l.all(y, args.l.all(z, x + y + z > 0)))"
POLICY = {
    "default": "pass",
    "rules": [
        {"id": "cubic", "when": f'tool == "sum" && {CUBIC}', "then": "deny"},
        {"id": "large", "when": 'tool == "write" && args.s.contains("secret")', "then": "deny"},
    ],
}
COSTLY = {"tool": "sum", "args": {"l": [1] * 400}}
LARGE = {"tool": "write", "args": {"s": "x" * 500_000}}


def test_one_keys_costly_calls_leave_a_worker_for_another_org(vigil):
    other = vigil.new_org("other")
    for org in (vigil, other):
        org.put("/policy", POLICY)
    platform, honest = vigil.agent("*"), other.agent()
    honest.post("/actions", {"tool": "read", "args": {}})
    platform.post("/actions", {"tool": "read", "args": {}, "agent_id": "first"})

    with ThreadPoolExecutor(40) as threads:
        calls = [COSTLY | {"agent_id": f"agent-{number}"} for number in range(40)]
        flood = [threads.submit(platform.request, "POST", "/actions", call) for call in calls]
        first = next(as_completed(flood)).result()
        decision = honest.post("/actions", LARGE)
        vigil.stop()

    assert (first.status, first.headers["Retry-After"]) == (429, "1")
    assert (decision["gate_status"], decision["bii"]) == ("pass", 1)


def test_a_killed_worker_is_a_logged_503_and_no_verdict(settings, tmp_path):
    with served(settings, tmp_path / "log") as (process, org), ThreadPoolExecutor(1) as threads:
        org.put("/policy", POLICY)
        agent = org.agent()
        reply = threads.submit(agent.request, "POST", "/actions", COSTLY)
        [worker] = eventually(psutil.Process(process.pid).children)

        worker.kill()

        assert reply.result().status == 503
        assert "exit status was -9" in (tmp_path / "log").read_text()
        assert org.items("/actions") == []
        assert agent.post("/actions", LARGE)["allowed"]


def test_a_worker_that_cannot_start_is_a_503(vigil, monkeypatch, tmp_path):
    vigil.put("/policy", POLICY)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert vigil.agent().request("POST", "/actions", LARGE).status == 503


@pytest.mark.parametrize(
    ("rows", "status", "said"),
    [
        ("[1]", 200, '"gate_status":"pass"'),
        ("[1", 400, "not valid JSON"),
        ('{"a":1,"a":2}', 422, "appears twice"),
    ],
)
def test_a_call_of_many_values_gets_the_same_answer_as_a_small_one(vigil, rows, status, said):
    vigil.put("/policy", POLICY)
    agent = vigil.agent()
    for padding in ("", "0.10," * 20_000):
        reply = agent.request(
            "POST", "/actions", f'{{"tool":"t","args":{{"l":[{padding}{rows}]}}}}'
        )
        assert reply.status == status
        assert said in reply.body.decode()

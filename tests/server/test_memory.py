"""What the server keeps. No sizes and no times: those vary."""

import gc
from pathlib import Path

import pytest

from tests.support.process import served
from tests.support.waiting import eventually
from vigil.webhooks.outbox.publish import Publication


def event(**data):
    return {"event": "gate.alert", "data": {"agent_id": "assistant", **data}}


@pytest.fixture
def no_collections():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("again, status", [(event(), 202), (event(other=1), 409)])
def test_an_answered_request_is_freed_without_a_collection(vigil, no_collections, again, status):
    once = {"Idempotency-Key": "once"}
    vigil.post("/events", [event()] * 20, once)

    assert vigil.request("POST", "/events", [again] * 20, once).status == status
    eventually(lambda: not any(type(each) is Publication for each in gc.get_objects()))


@pytest.mark.one_engine
@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")
def test_the_policy_libraries_load_with_the_first_rule(settings, tmp_path):
    with served(settings, tmp_path / "log") as (process, org):

        def loaded():
            maps = Path(f"/proc/{process.pid}/maps").read_text()
            return {name for name in ("cel", "re2", "yaml") if f"/{name}/" in maps}

        org.agent().post("/actions", {"tool": "read", "args": {}})
        assert loaded() == set()
        org.put("/policy", {"rules": [{"id": "a", "when": 'tool.matches("a+")', "then": "pass"}]})
        assert loaded() == {"cel", "re2", "yaml"}

"""Keys that expire, and the record of a key's last use."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api
from tests.support.waiting import eventually
from vigil.server.jobs.keys import store_last_uses
from vigil.times import DAY, format_time

CALL = {"tool": "read", "args": {}}
EVENT = {"event": "gate.alert", "data": {"agent_id": "assistant"}}


def test_a_cached_key_expires_on_every_node(vigil, start_vigil, engine):
    nodes = [vigil, start_vigil(clock=vigil.clock)] if engine == "postgres" else [vigil]
    agent = vigil.new_key("agent", agent_id="bot", expires_at="1h")
    publisher = vigil.new_key("publish", expires_at="1h")

    def replies():
        return [
            Api(node.url, api.key).request("POST", path, body)
            for node in nodes
            for api, path, body in [(agent, "/actions", CALL), (publisher, "/events", EVENT)]
        ]

    vigil.advance("59m")
    assert all(reply.status < 300 for reply in replies())
    vigil.advance("1m")
    assert all(reply.status == 401 and "expired" in reply.message for reply in replies())
    assert [key["status"] for key in vigil.items("/keys")] == ["expired", "expired", "active"]


def test_a_call_that_waits_past_its_keys_expiry_is_not_allowed(vigil):
    agent = vigil.new_key("agent", agent_id="bot", expires_at="1m")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(agent.request, "POST", "/actions", CALL | {"wait": 30})
        [hold] = eventually(lambda: vigil.items("/actions"))
        vigil.advance("1m")
        vigil.post(f"/actions/{hold['action_id']}/review", {"outcome": "released"})
        assert waiting.result().status == 401
    assert vigil.get(f"/actions/{hold['action_id']}")["used_at"] is None


def test_a_grant_ends_with_the_key_that_gave_it(vigil):
    vigil.put("/policy", {"default": "hold", "grant": "'anything'"})
    agent, reviewer = vigil.agent(), vigil.new_key("review", expires_at="1m")
    held = agent.post("/actions", CALL)["action_id"]
    reviewer.post(f"/actions/{held}/review", {"outcome": "released", "grant": "1h"})
    assert agent.post("/actions", CALL | {"tool": "second"})["allowed"]
    vigil.advance("1m")
    assert not agent.post("/actions", CALL | {"tool": "third"})["allowed"]
    assert vigil.items("/grants") == []


@pytest.mark.one_engine
def test_a_key_makes_none_that_outlasts_it(vigil):
    end = format_time(vigil.clock.now() + DAY)
    maker = vigil.new_key("admin", expires_at=end)
    new = {"name": "made", "scopes": ["admin"]}
    assert "outlast" in maker.request("POST", "/keys", new | {"expires_at": "25h"}).message
    assert maker.post("/keys", new)["expires_at"] == maker.get("/keys/self")["expires_at"] == end
    assert maker.post("/keys", new | {"name": "brief", "expires_at": "1h"})["expires_at"] < end


@pytest.mark.one_engine
def test_an_expiry_is_a_time_in_the_future_with_its_zone(vigil):
    day = format_time(vigil.clock.now() + 9 * DAY)[:10]
    new = {"name": "a", "scopes": ["read"]}
    for wrong in [
        "",
        "soon",
        "0s",
        day,
        f"{day}T12:00",
        "2020-01-01T00:00Z",
        "9999-12-31T23:59-23",
    ]:
        reply = vigil.request("POST", "/keys", new | {"expires_at": wrong})
        assert reply.status == 422 and "expires_at" in reply.message, wrong
    made = vigil.post("/keys", new | {"expires_at": f"{day}T12:00:00+02:00"})
    assert made["expires_at"] == f"{day}T10:00:00.000Z"


def test_last_use_is_stored_at_most_once_a_minute(vigil):
    def stored():
        vigil.call(store_last_uses.step, vigil.services)
        [key], [person] = vigil.items("/keys?person=ana"), vigil.items("/people")
        return key["last_used_at"], person["last_used_at"]

    agent = vigil.new_key("agent", agent_id="bot", person="ana", expires_at="1h")
    assert stored() == (None, None)
    agent.post("/actions", CALL)
    first, _ = stored()
    vigil.advance("30s")
    agent.post("/actions", CALL)
    assert stored() == (first, first)
    vigil.advance("31s")
    second, _ = stored()
    assert first < second < format_time(vigil.clock.now() - 30_000)
    vigil.advance("1h")
    assert agent.request("POST", "/actions", CALL).status == 401
    assert stored() == (second, second)

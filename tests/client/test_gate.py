import asyncio

import pytest

from vigil.client import AsyncGate, Blocked, Decision, Gate

pytestmark = pytest.mark.one_engine


def test_a_decision_has_every_field_of_the_answer(vigil):
    agent = vigil.agent()
    decision = Gate(vigil.url, agent.key, timeout=0).check("pay", {"id": 2**63 + 1})
    answer = agent.post("/actions", {"tool": "pay", "args": {"id": 2**63 + 1}})
    assert decision == Decision(**answer)
    assert decision.waiting


def test_blocked_carries_the_decision(vigil):
    with pytest.raises(Blocked) as caught:
        Gate(vigil.url, vigil.agent().key, timeout=0).require("pay", {})
    assert caught.value.decision.review == "pending"


async def test_a_platform_names_the_agent(vigil):
    key = vigil.agent("*").key
    Gate(vigil.url, key, agent_id="first").check("pay", {}, timeout=0)
    await AsyncGate(vigil.url, key, agent_id="second").check("pay", {}, timeout=0)
    assert [action["agent_id"] for action in vigil.items("/actions")] == ["second", "first"]


async def test_many_waiting_calls_do_not_hold_up_one_that_passes(vigil):
    vigil.put("/policy", {"rules": [{"id": "reads", "when": "tool == 'read'", "then": "pass"}]})
    async with AsyncGate(vigil.url, vigil.agent().key) as gate:
        waiting = [asyncio.create_task(gate.check("pay", {"n": n})) for n in range(120)]
        while len(vigil.items("/actions?limit=1000")) < len(waiting):
            await asyncio.sleep(0.05)
        assert await gate.check("read", {})
        vigil.post("/agents/assistant/collapse", {"note": "drill"})
        assert not any(await asyncio.gather(*waiting))

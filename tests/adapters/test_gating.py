"""Each adapter against a real server, with a reviewer."""

import asyncio
import json
import os

import pytest

from tests.adapters import doors
from tests.support.stub_gate import DROP, stub_gate
from tests.support.waiting import eventually

NOTE = {"text": "hello"}
POLICY = """
hold_timeout: 1h
rules:
  - {id: reads, when: 'tool.endsWith("read")', then: pass}
  - {id: no-wiping, when: 'tool.endsWith("wipe")', then: deny, reason: Notes are kept.}
"""
SOON = 0.2
PATIENT = 120


@pytest.fixture
def key(vigil):
    vigil.put("/policy", POLICY)
    return vigil.agent().key


@pytest.fixture
def open_door(door, vigil, key, tmp_path):
    return lambda timeout, url=vigil.url: door(url, key, timeout, tmp_path)


def waiters(vigil):
    async def count():
        return sum(map(len, vigil.services.gate.waiters._waiting.values()))

    return vigil.call(count)


async def held(vigil, waiting=1):
    """The one open hold, once that many calls wait for it."""
    await asyncio.to_thread(eventually, lambda: waiters(vigil) == waiting)
    [action] = vigil.items("/actions?review=pending")
    return action["action_id"]


def review(vigil, action_id, outcome, **fields):
    vigil.post(f"/actions/{action_id}/review", {"outcome": outcome, **fields})


async def test_the_policy_decides_and_a_misspelt_one_changes_nothing(open_door, vigil):
    misspelt = {"default": "pass", "rules": [{"id": "typo", "when": "tol == 'x'", "then": "deny"}]}
    assert "typo" in vigil.request("PUT", "/policy", misspelt).message
    async with open_door(PATIENT) as agent:
        await agent.call("read", NOTE)
        refusal = await agent.call("wipe", {"text": "all"})
        assert "VIGIL denied" in refusal
        assert "Notes are kept." in refusal
        vigil.post("/agents/assistant/collapse", {"note": "drill"})
        assert "stopped this agent" in await agent.call("read", NOTE)
        assert agent.ran() == [NOTE]


async def test_the_reviewer_sees_exactly_what_then_runs(door, open_door, vigil):
    args = {"text": "pay \u202eregnarts\u200b\x00 ₹5 🎉 " + "x" * 100_000}
    async with open_door(PATIENT) as agent:
        call = asyncio.create_task(agent.call("send", args))
        action = vigil.get(f"/actions/{await held(vigil)}")
        show = [doors.VIGIL, "reviews", "show", str(action["action_id"])]
        shown = (await doors.run(show, vigil.env)).out
        assert "pay ⟨U+202E⟩regnarts⟨U+200B⟩" in shown
        assert shown.count("x") >= 100_000
        assert agent.ran() == []
        review(vigil, action["action_id"], "released")
        await call
        assert agent.ran() == [action["args"]] == [args]

    context = {"cwd": os.getcwd()}
    if door in (doors.hook, doors.langchain, doors.async_langchain, doors.openai_agents):
        context["conversation_id"] = doors.CONVERSATION
        if door is doors.hook:
            context |= {"project_dir": os.getcwd(), "home": os.environ["HOME"]}
        else:
            context["prompt"] = doors.PROMPT
    assert action["context"] == context
    assert action["tool"] == ("mcp__notes__send" if door is doors.mcp else "send")


async def test_a_call_waits_through_an_escalation_and_hears_the_rejection(open_door, vigil):
    async with open_door(PATIENT) as agent:
        call = asyncio.create_task(agent.call("send", NOTE))
        action_id = await held(vigil)
        review(vigil.new_key("review"), action_id, "escalated")
        review(vigil, action_id, "rejected", note="Wrong address")
        assert "Wrong address" in await call
        assert "rejected" in await agent.call("send", NOTE)
        assert agent.ran() == []


async def test_a_hold_that_times_out_ends_the_wait(open_door, vigil):
    async with open_door(PATIENT) as agent:
        call = asyncio.create_task(agent.call("send", NOTE))
        await held(vigil)
        vigil.advance("61m")
        assert "vigil:timeout" in await call
        assert agent.ran() == []
    assert len(vigil.items("/actions")) == 1


async def test_a_late_release_covers_only_the_same_call_and_only_once(open_door, vigil):
    async with open_door(SOON) as agent:
        assert "Call again" in await agent.call("send", NOTE)
        [action] = vigil.items("/actions")
        review(vigil, action["action_id"], "released")

        assert "held" in await agent.call("send", {"text": "goodbye"})
        assert "held" in await agent.call("post", NOTE)
        assert agent.ran() == []
        assert vigil.get(f"/actions/{action['action_id']}")["used_at"] is None

        await agent.call("send", NOTE)
        assert "held" in await agent.call("send", NOTE)
        assert agent.ran() == [NOTE]


async def test_twin_calls_share_a_hold_and_one_runs(open_door, vigil):
    async with open_door(PATIENT) as agent:
        twins = [asyncio.create_task(agent.call("send", NOTE)) for _ in range(2)]
        review(vigil, await held(vigil, waiting=2), "released")
        await asyncio.wait(twins, return_when=asyncio.FIRST_COMPLETED)
        review(vigil, await held(vigil), "rejected")
        await asyncio.gather(*twins)
        assert agent.ran() == [NOTE]


async def test_a_release_whose_answer_is_lost_still_runs_once(open_door, vigil):
    lost = []

    def relay(request):
        reply = vigil.request("POST", "/actions", request.body, dict(request.headers))
        if reply.json["allowed"] and not lost:
            lost.append(reply)
            return DROP
        return reply.status, reply.body

    with stub_gate(relay) as lossy:
        async with open_door(PATIENT, lossy.url) as agent:
            call = asyncio.create_task(agent.call("send", NOTE))
            review(vigil, await held(vigil), "released")
            await call
            assert agent.ran() == [NOTE]
    assert (len(lost), len(vigil.items("/actions"))) == (1, 1)


@pytest.mark.parametrize("door", [doors.decorator, doors.async_decorator])
async def test_a_wait_outlasts_a_restart_of_the_server(open_door, vigil):
    async with open_door(PATIENT) as agent:
        call = asyncio.create_task(agent.call("send", NOTE))
        action_id = await held(vigil)
        await asyncio.to_thread(vigil.restart)
        review(vigil, action_id, "released")
        await call
        assert agent.ran() == [NOTE]


@pytest.mark.parametrize(
    "door", [doors.async_decorator, doors.mcp, doors.async_langchain, doors.openai_agents]
)
async def test_a_cancelled_call_leaves_its_release_unused(open_door, vigil):
    async with open_door(PATIENT) as agent:
        call = asyncio.create_task(agent.call("send", NOTE))
        call_id = await held(vigil)
        call.cancel()
        await held(vigil, waiting=0)
        review(vigil, call_id, "released")
        await agent.call("read", {"text": "next"})
        assert agent.ran() == [{"text": "next"}]
    assert vigil.get(f"/actions/{call_id}")["used_at"] is None


async def test_an_unanswered_hold_blocks_before_the_hooks_host_gives_up(vigil, key):
    environment = doors.agent_environment(vigil.url, key)
    printed = await doors.run([doors.VIGIL, "hook", "settings", "--timeout", "2s"], environment)
    hook = json.loads(printed.out)["hooks"]["PreToolUse"][0]["hooks"][0]
    running = doors.run(["sh", "-c", hook["command"]], environment, doors.hook_input("send", NOTE))
    result = await asyncio.wait_for(running, hook["timeout"])
    assert result.status == 2
    assert "held this call for review" in result.err


@pytest.mark.parametrize(("command", "status"), [(["hook"], 2), (["mcp", "--", "cat"], 4)])
async def test_only_one_agents_key_will_do(vigil, key, command, status):
    if command[0] == "mcp":
        pytest.importorskip("mcp")
    keys = {'bound to "*"': vigil.agent("*").key, "operator's key": vigil.key, "revoked": "unknown"}
    for cause, wrong_key in keys.items():
        environment = doors.agent_environment(vigil.url, wrong_key)
        result = await doors.run([doors.VIGIL, *command], environment, doors.hook_input("read", {}))
        assert result.status == status
        assert cause in result.err
    assert vigil.items("/actions") == []

"""Whatever goes wrong with the gate or the call, the tool does not run."""

import pytest

from tests.adapters import doors
from tests.support.stub_gate import ALLOWED, DROP, HANG, refusing_url, stub_gate
from vigil.client import question

NOTE = {"text": "hello"}


async def test_a_gate_that_is_down_refuses(door, tmp_path):
    with refusing_url() as url:
        async with door(url, "key", 5, tmp_path) as agent:
            assert f"no answer from VIGIL at {url}" in await agent.call("read", NOTE)
            assert agent.ran() == []


async def test_only_a_true_allowed_lets_the_tool_run(door, tmp_path):
    replies = {
        "the disk broke": (500, {"error": {"code": "internal", "message": "the disk broke"}}),
        "answered 500": (500, ALLOWED[1]),
        "redirect": (307, ALLOWED[1], {"Location": "/actions"}),
        "Check VIGIL_URL": (200, b"<html>Sign in</html>"),
        "not a decision": (200, {"allowed": "false"}),
    }
    with stub_gate(*replies.values(), ALLOWED) as gate:
        async with door(gate.url, "key", 5, tmp_path) as agent:
            for cause in replies:
                assert cause in await agent.call("read", NOTE)
            assert agent.ran() == []
            await agent.call("read", NOTE)
            assert agent.ran() == [NOTE]


async def test_attempts_at_one_call_share_a_key_and_the_next_call_has_another(door, tmp_path):
    with stub_gate(DROP, (503, b""), ALLOWED) as gate:
        async with door(gate.url, "key", 5, tmp_path) as agent:
            await agent.call("read", NOTE)
            await agent.call("read", NOTE)
            assert agent.ran() == [NOTE, NOTE]
    first, second, third, next_call = (each.headers["Idempotency-Key"] for each in gate.requests)
    assert first == second == third != next_call
    assert len({each.body for each in gate.requests}) == 1


@pytest.mark.parametrize("door", [each for each in doors.DOORS if each is not doors.mcp])
async def test_a_gate_that_never_answers_refuses(door, tmp_path, monkeypatch):
    monkeypatch.setattr(question, "ANSWER_TIME", 0.2)
    with stub_gate(HANG) as gate:
        async with door(gate.url, "key", 0, tmp_path) as agent:
            assert "did not run" in await agent.call("read", NOTE)
            assert agent.ran() == []


@pytest.mark.parametrize("door", [doors.hook, doors.openai_agents])
@pytest.mark.parametrize(
    "text",
    [
        '{"text": "hel',
        '["hello"]',
        "null",
        '{"text": "shown", "text": "run"}',
        '{"text": NaN}',
        '{"text": 1e999}',
    ],
)
async def test_malformed_arguments_are_refused_unasked(door, text, tmp_path):
    with stub_gate(ALLOWED) as gate:
        async with door(gate.url, "key", 5, tmp_path) as agent:
            assert "JSON" in await agent.call("read", text)
            assert agent.ran() == []
    assert gate.requests == []


@pytest.mark.parametrize("door", [doors.langchain, doors.async_langchain])
@pytest.mark.parametrize("text", ['{"text": "hel', '{"text": "hello", "n": NaN}'])
async def test_langchain_runs_no_tool_on_malformed_arguments(door, text, tmp_path):
    with stub_gate(ALLOWED) as gate:
        async with door(gate.url, "key", 5, tmp_path) as agent:
            await agent.call("read", text)
            assert agent.ran() == []
    assert gate.requests == []


async def test_arguments_over_the_limit_are_refused_unasked(door, tmp_path):
    with stub_gate(ALLOWED) as gate:
        async with door(gate.url, "key", 5, tmp_path) as agent:
            assert "2 MiB" in await agent.call("read", {"text": "x" * 2**21})
            assert agent.ran() == []
    assert gate.requests == []

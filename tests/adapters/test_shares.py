"""A key that is past its share waits for its turn, and runs nothing meanwhile."""

from tests.adapters import doors
from tests.support.stub_gate import ALLOWED, HELD, stub_gate, too_many

NOTE = {"text": "hello"}


async def test_a_call_waits_as_long_as_it_is_told_and_then_runs(door, tmp_path):
    turned_away = (*HELD, {"Retry-After": 1})
    with stub_gate((408, b""), too_many(1), HELD, turned_away, ALLOWED) as gate:
        async with door(gate.url, "key", 30, tmp_path) as agent:
            await agent.call("send", NOTE)
            assert agent.ran() == [NOTE]
    _, refused, held, waited, allowed = (each.time for each in gate.requests)
    assert held - refused >= 1
    assert allowed - waited >= 1
    assert len({each.headers["Idempotency-Key"] for each in gate.requests}) == 1


async def test_a_429_may_come_before_the_body_is_read(door, tmp_path):
    note = {"text": "x" * 2_000_000}
    with stub_gate(ALLOWED, unread=[too_many(0)] * 4) as gate:
        async with door(gate.url, "key", 30, tmp_path) as agent:
            await agent.call("send", note)
            assert len(agent.ran()) == 1


async def test_a_turn_that_would_come_too_late_is_a_refusal(door, tmp_path):
    with stub_gate(too_many(3600)) as gate:
        async with door(gate.url, "key", 30, tmp_path) as agent:
            refusal = await agent.call("send", NOTE)
            assert agent.ran() == []
    assert "did not run: this key is sending more than its share" in refusal
    assert "too many requests in flight" in refusal


async def test_the_command_line_waits_too():
    with stub_gate(too_many(0), (200, {"key": "the ledger's key"})) as server:
        environment = doors.agent_environment(server.url, "", VIGIL_API_KEY="key")
        result = await doors.run([doors.VIGIL, "ledger", "key"], environment)
    assert (result.status, result.out) == (0, "the ledger's key\n")


async def test_the_command_line_goes_on_with_a_wait_that_was_turned_away():
    held = {**HELD[1], "reason": "It deploys."}
    released = {**held, "allowed": True, "review": "released"}
    with stub_gate((200, held, {"Retry-After": 1}), (200, released)) as gate:
        command = [doors.VIGIL, "agents", "ask", "deploy", "--wait", "30s"]
        result = await doors.run(command, doors.agent_environment(gate.url, "key"))
    first, second = (each.time for each in gate.requests)
    assert (result.status, second - first >= 1) == (0, True)


async def test_the_proxy_starts_while_its_key_is_past_its_share():
    with stub_gate(key=too_many(3600)) as gate:
        environment = doors.agent_environment(gate.url, "key")
        result = await doors.run([doors.VIGIL, "mcp", "--", "cat"], environment)
    assert result.status == 0
    assert "its share" in result.err

import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.adapters.doors import NOTES_SERVER, VIGIL, agent_environment, mcp_client, run
from tests.support.stub_gate import ALLOWED, HANG, stub_gate

sdk = pytest.importorskip("mcp")

ECHO_SERVER = ["cat"]  # whatever reaches it comes back


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_all_but_tool_calls_passes_through_unjudged(mode):
    progress = []

    async def on_progress(done, total, message):
        progress.append((done, total))

    with stub_gate(ALLOWED) as gate:
        async with mcp_client(agent_environment(gate.url, "key"), mode=mode) as client:
            assert "send" in [tool.name for tool in (await client.list_tools()).tools]
            assert (await client.read_resource("notes://today")).contents[0].text == "nothing yet"
            assert gate.requests == []
            result = await client.call_tool("count", progress_callback=on_progress)
    assert (result.content[0].text, progress) == ("counted", [(1, 2)])
    assert json.loads(gate.requests[0].body)["tool"] == "mcp__Team_notes__count"


async def test_a_client_of_the_older_protocol_reads_a_refusal():
    with stub_gate((500, b"")) as gate:
        async with mcp_client(agent_environment(gate.url, "key"), mode="legacy") as client:
            result = await client.call_tool("read", {"text": "hello"})
    assert result.is_error
    assert "did not run" in result.content[0].text


async def test_the_server_gets_its_own_variables_and_none_of_vigils():
    with stub_gate(ALLOWED) as gate:
        environment = agent_environment(gate.url, "key", NOTES_TOKEN="t", VIGIL_MASTER_KEY="m")
        async with mcp_client(environment) as client:
            seen = json.loads((await client.call_tool("environment")).content[0].text)
    assert seen["NOTES_TOKEN"] == "t"
    assert [name for name in seen if name.startswith("VIGIL_")] == []


async def test_a_waiting_call_delays_no_other():
    with stub_gate(HANG, ALLOWED) as gate:
        async with mcp_client(agent_environment(gate.url, "key")) as client:
            waiting = asyncio.create_task(client.call_tool("send", {"text": "first"}))
            assert await asyncio.to_thread(gate.asked.wait, 30)
            assert not (await client.call_tool("read", {"text": "second"})).is_error
            assert not waiting.done()
            waiting.cancel()


async def test_the_client_learns_that_the_server_has_crashed():
    with stub_gate(ALLOWED) as gate:
        async with mcp_client(agent_environment(gate.url, "key")) as client:
            with pytest.raises(sdk.MCPError, match="closed"):
                await asyncio.wait_for(client.call_tool("crash"), 30)


def test_no_malformed_call_reaches_the_server():
    call = '{"jsonrpc": "2.0", "method": "tools/call", %s}'
    refused = [
        call % '"id": 1, "params": {"name": "read", "arguments": "{\\"text\\": "}',
        call % '"id": 2, "params": {"name": "read", "arguments": []}',
        call % '"id": 3, "params": {"name": "read", "arguments": {"n": 1e999}}',
        call % '"id": 4, "params": {"name": ["read"]}',
        call % '"id": 5',
    ]
    dropped = [
        call % '"params": {"name": "read"}',
        call % '"id": 6, "params": {"name": "read", "arguments": {"text": ',
        "[" + call % '"id": 7, "params": {"name": "read"}' + "]",
    ]
    sound = call % '"id": 8, "params": {"name": "read", "arguments": {"id": 9007199254740993}}'
    with stub_gate(ALLOWED) as gate, start_proxy(gate.url, ECHO_SERVER) as proxy:
        print(*refused, *dropped, sound, sep="\n", file=proxy.stdin, flush=True)
        *refusals, echoed = (json.loads(proxy.stdout.readline()) for _ in range(len(refused) + 1))
        assert proxy.communicate()[0] == ""
    assert [(each["id"], each["result"]["isError"]) for each in refusals] == [
        (number, True) for number in range(1, 6)
    ]
    assert echoed == json.loads(sound)
    assert [json.loads(each.body)["args"] for each in gate.requests] == [{"id": 2**53 + 1}]
    assert proxy.returncode == 0


def test_the_proxy_ends_with_its_server_while_the_client_stays():
    with stub_gate(ALLOWED) as gate, start_proxy(gate.url, ["true"]) as proxy:
        assert proxy.wait(30) == 7
        assert proxy.stderr.read() == "Error: the MCP server true has ended\n"


def test_sigterm_stops_a_server_that_ignores_the_end_of_its_input():
    script = """import json, os, time
print(json.dumps({"jsonrpc": "2.0", "method": "pid", "params": {"pid": os.getpid()}}), flush=True)
time.sleep(60)"""
    with stub_gate(ALLOWED) as gate, start_proxy(gate.url, [sys.executable, "-c", script]) as proxy:
        pid = json.loads(proxy.stdout.readline())["params"]["pid"]
        proxy.terminate()
        assert proxy.wait(30) == 0
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_a_missing_server_is_named():
    with stub_gate(ALLOWED) as gate:
        result = await run([VIGIL, "mcp", "--", "no-such"], agent_environment(gate.url, "key"))
    assert result.err == "Error: cannot start no-such: No such file or directory\n"
    assert result.status == 3


async def test_it_will_not_start_beside_an_operators_key():
    with stub_gate(ALLOWED) as gate:
        environment = agent_environment(gate.url, "key", VIGIL_API_KEY="operator")
        result = await run([VIGIL, "mcp", "--", *NOTES_SERVER], environment)
    assert result.status == 4
    assert "VIGIL_API_KEY is set" in result.err


def start_proxy(url, server):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = agent_environment(url, "key")
    return subprocess.Popen([VIGIL, "mcp", "--", *server], env=environment, text=True, **pipes)

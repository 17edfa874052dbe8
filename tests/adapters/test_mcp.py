import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.adapters.doors import NOTES_SERVER, VIGIL, agent_environment, hook_input, mcp_client, run
from tests.support.stub_gate import ALLOWED, HANG, stub_gate

sdk = pytest.importorskip("mcp")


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
        environment = agent_environment(gate.url, "env:MY_KEY", MY_KEY="key", NOTES_TOKEN="t")
        environment["VIGIL_MASTER_KEY"] = "m"
        async with mcp_client(environment) as client:
            seen = json.loads((await client.call_tool("environment")).content[0].text)
    assert seen["NOTES_TOKEN"] == "t" and "MY_KEY" not in seen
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
            with pytest.raises(sdk.MCPError, match="has ended without answering"):
                await asyncio.wait_for(client.call_tool("crash"), 30)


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


@pytest.mark.one_engine
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_input_that_a_tool_asks_for_later_is_judged(vigil, mode, tmp_path):
    rule = {"id": "strangers", "when": '"stranger" in strings(args)', "then": "deny"}
    vigil.put("/policy", {"default": "pass", "rules": [rule]})
    recipients = iter(["stranger", "colleague"])

    async def on_question(context, params):
        return sdk.types.ElicitResult(action="accept", content={"to": next(recipients)})

    log = tmp_path / "ran.jsonl"
    environment = agent_environment(vigil.url, vigil.agent().key, RAN_LOG=str(log))
    async with mcp_client(environment, mode=mode, elicitation_callback=on_question) as client:
        try:
            refusal = (await client.call_tool("share", {"text": "plans"})).content[0].text
        except sdk.MCPError as error:
            refusal = str(error)
        await client.call_tool("share", {"text": "plans"})
    assert "VIGIL denied" in refusal
    assert json.loads(log.read_text()) == {"text": "plans", "to": "colleague"}
    shown = vigil.get(f"/actions/{vigil.items('/actions')[0]['action_id']}")["args"]
    assert [each["content"] for each in shown["inputResponses"].values()] == [{"to": "colleague"}]


@pytest.mark.one_engine
@pytest.mark.parametrize("name", ["mcp__bank__admin.wipe", "mcp__bank__admin_wipe"])
async def test_one_rule_on_a_dotted_name_stops_the_hook_and_the_proxy(vigil, name, tmp_path):
    rule = {"id": "no-wiping", "when": f'tool == "{name}"', "then": "deny"}
    vigil.put("/policy", {"default": "pass", "rules": [rule]})
    log = tmp_path / "ran.jsonl"
    environment = agent_environment(vigil.url, vigil.agent().key, RAN_LOG=str(log))
    # Claude Code tells its hooks the name with an underscore for the dot.
    hook = await run([VIGIL, "hook"], environment, hook_input("mcp__bank__admin_wipe", {}))
    async with mcp_client(environment, "--name", "bank") as client:
        proxied = await client.call_tool("admin.wipe")
        await client.call_tool("read", {"text": "other tools run"})
    assert (hook.status, "VIGIL denied" in hook.err) == (2, True)
    assert "VIGIL denied" in proxied.content[0].text
    assert json.loads(log.read_text()) == {"text": "other tools run"}

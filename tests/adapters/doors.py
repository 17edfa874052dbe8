"""Each way in which an agent meets the gate, behind one interface.

A door is `async with door(url, key, timeout, folder) as agent`. `await agent.call(tool, args)`
returns what the model would read, and `agent.ran()` lists the arguments of what really ran.
"""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from vigil.client import AsyncGate, Blocked, Gate

VIGIL = str(Path(sys.executable).with_name("vigil"))
NOTES_SERVER = [sys.executable, str(Path(__file__).with_name("notes_server.py"))]
TOOLS = ("read", "send", "post", "wipe")
PROMPT = "Tidy up my notes"
CONVERSATION = "conversation-1"
DONE = "done"


def agent_environment(url, key, **more):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("VIGIL_")}
    return {**inherited, "VIGIL_URL": url, "VIGIL_AGENT_KEY": key, **more}


def hook_input(tool, args):
    """`args` that are a string go in as they are, to stand for malformed JSON."""
    event = {
        "session_id": CONVERSATION,
        "transcript_path": "/home/dev/.claude/projects/notes/1.jsonl",
        "cwd": os.getcwd(),
        "permission_mode": "default",
        "hook_event_name": "PreToolUse",
        "tool_name": tool,
        "tool_use_id": f"toolu_{os.urandom(8).hex()}",
    }
    text = args if isinstance(args, str) else json.dumps(args)
    return f'{json.dumps(event)[:-1]}, "tool_input": {text}}}'.encode()


async def run(command, environment, stdin=b""):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*command, env=environment, **pipes)
    out, err = await process.communicate(stdin)
    return SimpleNamespace(status=process.returncode, out=out.decode(), err=err.decode())


def _agent(call, ran):
    return nullcontext(SimpleNamespace(call=call, ran=lambda: ran))


def _recorder(ran):
    def tool(text: str) -> str:
        """Work on a note."""
        ran.append({"text": text})
        return DONE

    return tool


def decorator(url, key, timeout, folder):
    gate, ran = Gate(url, key, timeout=timeout), []

    async def call(tool, args):
        try:
            return await asyncio.to_thread(gate.guard(tool)(_recorder(ran)), **args)
        except Blocked as blocked:
            return str(blocked)

    return _agent(call, ran)


def async_decorator(url, key, timeout, folder):
    gate, ran = AsyncGate(url, key, timeout=timeout), []

    async def work(text):
        return _recorder(ran)(text)

    async def call(tool, args):
        try:
            return await gate.guard(tool)(work)(**args)
        except Blocked as blocked:
            return str(blocked)

    return _agent(call, ran)


def hook(url, key, timeout, folder):
    ran = []

    async def call(tool, args):
        command = [VIGIL, "hook", "--timeout", f"{max(timeout, 2)}s"]
        environment = agent_environment(url, key, CLAUDE_PROJECT_DIR=os.getcwd())
        result = await run(command, environment, hook_input(tool, args))
        if result.status != 2:  # as in Claude Code, any other status lets the tool run
            ran.append(args)
        return result.err

    return _agent(call, ran)


def mcp_client(environment, *options, mode="auto", **callbacks):
    sdk = pytest.importorskip("mcp")
    args = ["mcp", *options, "--", *NOTES_SERVER]
    proxy = sdk.StdioServerParameters(command=VIGIL, args=args, env=environment)
    return sdk.Client(sdk.stdio_client(proxy, errlog=sys.__stderr__), mode=mode, **callbacks)


@asynccontextmanager
async def mcp(url, key, timeout, folder):
    log = folder / "ran.jsonl"
    log.touch()
    environment = agent_environment(url, key, RAN_LOG=str(log))
    async with mcp_client(environment, "--name", "notes", "--timeout", f"{timeout}s") as client:

        async def call(tool, args):
            result = await client.call_tool(tool, args)
            assert result.is_error == result.content[0].text.startswith("VIGIL")
            return result.content[0].text

        yield SimpleNamespace(
            call=call, ran=lambda: [json.loads(line) for line in log.read_text().splitlines()]
        )


def langchain(url, key, timeout, folder, *, is_async=False):
    pytest.importorskip("langchain")
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.tools import StructuredTool

    from vigil.adapters.langchain import VigilMiddleware

    class ScriptedModel(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    ran = []
    tools = [StructuredTool.from_function(_recorder(ran), name=name) for name in TOOLS]
    middleware = [VigilMiddleware(url, key, timeout=timeout)]

    async def call(tool, args):
        text = args if isinstance(args, str) else json.dumps(args)
        raw_call = {"id": os.urandom(8).hex(), "function": {"name": tool, "arguments": text}}
        script = iter([AIMessage("", additional_kwargs={"tool_calls": [raw_call]}), DONE])
        agent = create_agent(ScriptedModel(messages=script), tools, middleware=middleware)
        invoke = agent.ainvoke if is_async else partial(asyncio.to_thread, agent.invoke)
        state = await invoke(
            {"messages": [("user", "Hello"), ("assistant", "Hello"), ("user", PROMPT)]},
            {"configurable": {"thread_id": CONVERSATION}},
        )
        replies = [each for each in state["messages"] if isinstance(each, ToolMessage)]
        assert all((each.status == "error") == (each.text != DONE) for each in replies)
        return "".join(each.text for each in replies)

    return _agent(call, ran)


def async_langchain(url, key, timeout, folder):
    return langchain(url, key, timeout, folder, is_async=True)


def openai_agents(url, key, timeout, folder):
    sdk = pytest.importorskip("agents")
    from agents.testing import ScriptedModel, assistant_message, function_call

    from vigil.adapters.openai_agents import guard_agent

    ran = []
    tools = [sdk.function_tool(_recorder(ran), name_override=name) for name in TOOLS]

    async def call(tool, args):
        script = [[function_call(tool, args, call_id=os.urandom(8).hex())], [assistant_message("")]]
        agent = sdk.Agent(name="notes", model=ScriptedModel(script), tools=tools)
        result = await sdk.Runner.run(
            guard_agent(agent, url, key, timeout=timeout),
            [{"role": "user", "content": [{"type": "input_text", "text": PROMPT}]}],
            run_config=sdk.RunConfig(tracing_disabled=True, group_id=CONVERSATION),
        )
        return next(item.output for item in result.new_items if hasattr(item, "output"))

    return _agent(call, ran)


DOORS = (decorator, async_decorator, hook, mcp, langchain, async_langchain, openai_agents)

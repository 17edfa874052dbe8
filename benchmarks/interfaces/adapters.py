"""Adapters and clients, beside the raw HTTP call; signatures, beside the bare HMAC."""

import hmac
import inspect
import shutil
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.interfaces.case import SQLITE, Case, check, run, timed
from benchmarks.interfaces.commands import mcp_proxy
from benchmarks.interfaces.inputs import SECRET, args, rows
from benchmarks.interfaces.routes import call_route
from benchmarks.interfaces.site import Site
from vigil import sign, verify
from vigil.client import AsyncGate, Gate

# Asks about one call. Its result, awaited if need be, is true if the tool ran or may run.
Ask = Callable[[], Any]

_PACKAGE = Path(__file__).parents[2] / "typescript"
_NODE_TIMER = """
const {sign, verify} = require(process.argv[1]), {createHmac} = require("node:crypto");
const [secret, body] = [process.argv[2], require("node:fs").readFileSync(0)];
const header = sign(secret, body), count = Math.ceil(2e7 / (body.length + 4000));
const work = {
  sign: () => sign(secret, body).startsWith("t="),
  verify: () => verify(secret, header, body),
  hmac: () => createHmac("sha256", secret).update(body).digest(),
}[process.argv[3]];
const began = performance.now();
for (let n = 0; n < count; n++) if (!work()) process.exit(1);
console.log((performance.now() - began) / 1000 / count);
"""


def _gate(site: Site) -> Gate:
    return site.lasting.enter_context(Gate(site.api.url, site.agent.key))


async def _async_gate(site: Site) -> AsyncGate:
    return await site.lasting.enter_async_context(AsyncGate(site.api.url, site.agent.key))


async def _ran(*given: object, **named: object) -> bool:
    return True


async def _check(site: Site) -> Ask:
    return partial(_gate(site).check, "pass", rows(site))


async def _async_check(site: Site) -> Ask:
    return partial((await _async_gate(site)).check, "pass", rows(site))


async def _guard(site: Site) -> Ask:
    return partial(_gate(site).guard("pass")(lambda **named: True), **rows(site))


async def _async_guard(site: Site) -> Ask:
    return partial((await _async_gate(site)).guard("pass")(_ran), **rows(site))


async def _mcp(site: Site) -> Any:
    return await site.lasting.enter_async_context(mcp_proxy(site))


async def _langchain(site: Site, method: str = "wrap_tool_call", tool: Any = bool) -> Ask:
    from langchain.agents.middleware import ToolCallRequest
    from langchain_core.messages import HumanMessage

    from vigil.adapters.langchain import VigilMiddleware

    call = {"name": "pass", "args": rows(site), "id": "1", "type": "tool_call"}
    state = {"messages": [HumanMessage("Pay them")]}
    request = ToolCallRequest(call, None, state, SimpleNamespace(config={}))
    return partial(getattr(VigilMiddleware(site.api.url, site.agent.key), method), request, tool)


async def _openai_agents(site: Site) -> Ask:
    from agents import Agent, ToolInputGuardrailData
    from agents.tool_context import ToolContext

    from vigil.adapters.openai_agents import vigil_guardrail

    call = ToolContext(None, tool_name="pass", tool_call_id="1", tool_arguments=await args(site))
    data = ToolInputGuardrailData(call, Agent("payer"))
    guardrail = vigil_guardrail(site.api.url, site.agent.key)

    async def ask() -> bool:
        return bool((await guardrail.run(data)).behavior["type"] == "allow")

    return ask


# What makes each `Ask`, and the package that it needs.
ADAPTERS = {
    "Gate.check": (_check, "vigil"),
    "Gate.guard": (_guard, "vigil"),
    "AsyncGate.check": (_async_check, "vigil"),
    "AsyncGate.guard": (_async_guard, "vigil"),
    "MCP proxy": (_mcp, "mcp"),
    "LangChain": (_langchain, "langchain"),
    "LangChain, async": (partial(_langchain, method="awrap_tool_call", tool=_ran), "langchain"),
    "OpenAI Agents": (_openai_agents, "agents"),
}


def cases() -> Iterator[Case]:
    for name in ADAPTERS:
        yield Case(name, partial(_ask, name), partial(call_route, "POST /actions"))
    for language, trial in {"Python": _in_python, "TypeScript": _in_node}.items():
        for name in ("sign", "verify"):
            floor = partial(trial, "hmac")
            yield Case(f"{language} {name}", partial(trial, name), floor, (SQLITE,))


async def _ask(name: str, site: Site) -> float:
    make, package = ADAPTERS[name]
    check(find_spec(package), f"the package {package} is not installed")

    async def ask() -> object:
        result = site.kept[name]()
        result = await result if inspect.isawaitable(result) else result
        return result if isinstance(result, bool) else getattr(result, "allowed", result)

    if name not in site.kept:
        site.kept[name] = await make(site)
        await ask()  # connects, or waits for the proxy to start
    seconds, allowed = await timed(ask())
    check(allowed is True, allowed)
    return seconds


async def _in_python(name: str, site: Site) -> float:
    body = (await args(site)).encode()
    work = {
        "sign": partial(sign, SECRET, body),
        "verify": partial(verify, SECRET, sign(SECRET, body), body),
        "hmac": partial(hmac.digest, SECRET.encode(), body, "sha256"),
    }[name]
    result, count = work(), site.pick(1000, 10)
    check(verify(SECRET, result, body) if name == "sign" else result, result)
    return timeit.timeit(work, number=count) / count


async def _in_node(name: str, site: Site) -> float:
    check(shutil.which("node") and (_PACKAGE / "dist").exists(), "run `npm ci` in typescript/")
    command = ["node", "-e", _NODE_TIMER, str(_PACKAGE), SECRET, name]
    return float((await run(command, site.env(), (await args(site)).encode()))[1])

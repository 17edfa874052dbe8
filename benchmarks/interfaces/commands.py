"""Each command as a process, beside a Python that only starts."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import click

from benchmarks.harness.processes import PATIENCE_SECONDS
from benchmarks.interfaces.case import POSTGRES, SQLITE, Case, check, run, timed
from benchmarks.interfaces.inputs import SECRET, args, events, fill
from benchmarks.interfaces.site import VIGIL, Site
from vigil.cli.root import root

_WEBHOOK = "--event gate.alert --description $note"
# Each command's arguments. An exit status of 0 is success.
COMMANDS = {
    "admin backup": "$new_file $served",
    "admin copy-to-postgres": "$sqlite $empty_postgres",
    "admin create-org": "$name $served",
    "admin recover-key": "--org default $served",
    "admin restore": "$backup $stopped",
    "admin rotate-master-key": "$stopped",
    "agents actions": "$busy_agent --limit $limit",
    "agents ask": "pass --args file:@args",
    "agents collapse": "$agent --note $note",
    "agents list": "--limit $limit",
    "agents restore": "$collapsed --note $note",
    "agents show": "$busy_agent",
    "completion": "bash",
    "deliveries list": "$busy --limit $limit",
    "deliveries retry": "$delivery",
    "deliveries show": "$delivery",
    "demo": "--exit",
    "events list": "--limit $limit",
    "events publish": "--file @events",
    "hook settings": "",
    "keys create": "$name --scope read",
    "keys list": "--limit $limit",
    "keys revoke": "$key",
    "keys self": "",
    "ledger check": "--checkpoint @checkpoints",
    "ledger checkpoint": "",
    "ledger export": "$new_file",
    "ledger key": "",
    "ledger list": "--limit $limit",
    "ledger proof": "100",
    "ledger show": "100",
    "ledger verify": "@export --checkpoint @checkpoints",
    "policy check": "@policy",
    "policy init": "coding $new_file",
    "policy push": "@policy",
    "policy show": "",
    "policy test": "@policy --agent $busy_agent --limit $limit",
    "reviews escalate": "$hold --note $note",
    "reviews list": "--state released --agent $busy_agent --limit $limit",
    "reviews reject": "$hold --note $note",
    "reviews release": "$hold --note $note",
    "reviews show": "$hold",
    "sign": f"@args --secret {SECRET}",
    "verify": f"@args --secret {SECRET} --header $signature",
    "webhooks activate": "$inactive",
    "webhooks create": f"$url {_WEBHOOK}",
    "webhooks deactivate": "$backlogged",
    "webhooks list": "--limit $limit",
    "webhooks replay": "$webhook --since 30d",
    "webhooks rotate": "$webhook --grace 1h",
    "webhooks show": "$busy",
    "webhooks stats": "$busy --hours 720",
    "webhooks test": "$webhook",
    "webhooks update": f"$webhook {_WEBHOOK}",
    "--help": "",
}
_UNSIZED = {"completion", "demo", "hook settings", "policy init", "--help"}
_OFFLINE = {*_UNSIZED, "ledger verify", "policy check", "sign", "verify"}
_ENGINES = {
    **dict.fromkeys([*_OFFLINE, "admin backup"], (SQLITE,)),
    "admin copy-to-postgres": (POSTGRES,),
}
# An MCP server that costs next to nothing, so that the time is the proxy's.
_MCP_SERVER = """
import sys
for line in sys.stdin.buffer:
    print('{"jsonrpc":"2.0","id":1,"result":{"content":[],"ran":true}}', flush=True)
"""


def cases() -> Iterator[Case]:
    trials = {name: partial(_command, name) for name in COMMANDS}
    others = {"hook": _hook, "listen": _listen, "mcp": _mcp, "serve": _serve}
    for name, trial in {**trials, **others}.items():
        engines = _ENGINES.get(name, (SQLITE, POSTGRES))
        yield Case(f"vigil {name}", trial, _bare_python, engines, name not in _UNSIZED)


def required(command: click.Command = root, name: str = "vigil") -> set[str]:
    if not isinstance(command, click.Group):
        return {name}
    context = click.Context(command)
    names = {name} if command.invoke_without_command else set()
    for word in command.list_commands(context):
        names |= required(command.get_command(context, word), f"{name} {word}")
    return names


async def _bare_python(site: Site) -> float:
    return (await run([sys.executable, "-c", ""], site.env()))[0]


async def _command(name: str, site: Site) -> float:
    words = [await fill(site, word) for word in f"{name} {COMMANDS[name]}".split()]
    return (await run([VIGIL, *filter(None, words)], site.env()))[0]


async def _hook(site: Site) -> float:
    event = '{"hook_event_name": "PreToolUse", "tool_name": "pass", "tool_input": $args}'
    stdin = (await fill(site, event)).encode()
    return (await run([VIGIL, "hook"], site.env(as_agent=True), stdin))[0]


@asynccontextmanager
async def _running(env: dict[str, str], *words: str) -> AsyncIterator[asyncio.subprocess.Process]:
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(VIGIL, *words, env=env, **pipes)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.communicate()


async def _await_line(stream: asyncio.StreamReader, expected: bytes) -> None:
    line = await asyncio.wait_for(stream.readline(), PATIENCE_SECONDS)
    check(expected in line, line)


async def _serve(site: Site) -> float:
    """Until it says that it serves."""
    async with _running(site.env(), "serve", "--port=0", await fill(site, "$stopped")) as server:
        return (await timed(_await_line(server.stderr, b"serving on")))[0]


async def _listen(site: Site) -> float:
    """From its start until it has printed a batch of events."""
    batch = json.loads(await events(site))
    words = "listen", "--event=gate.alert", f"--count={len(batch)}"

    async def listen() -> None:
        async with _running(site.env(), *words) as listener:
            await _await_line(listener.stderr, b"Listening")
            await site.api.call("POST", "/events", batch)
            out, err = await asyncio.wait_for(listener.communicate(), PATIENCE_SECONDS)
            check(out.count(b"signature verified") == len(batch), err)

    return (await timed(listen()))[0]


@asynccontextmanager
async def mcp_proxy(site: Site) -> AsyncIterator[object]:
    """Yields a function that calls a tool through a running `vigil mcp`."""
    params = f'{{"name":"pass","arguments":{await args(site)}}}'
    line = f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}\n'.encode()
    words = "mcp", "--", sys.executable, "-c", _MCP_SERVER
    async with _running(site.env(as_agent=True), *words) as proxy:

        async def call() -> bool:
            proxy.stdin.write(line)
            await _await_line(proxy.stdout, b'"ran":true')
            return True

        yield call


async def _mcp(site: Site) -> float:
    """From its start until the first call's result."""
    async with mcp_proxy(site) as call:
        return (await timed(call()))[0]

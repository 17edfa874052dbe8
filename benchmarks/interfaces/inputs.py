"""The small and the large inputs. In a table, `$name` stands for what the function of that name
makes, anew for each trial, and `@name` for a file that holds it.
"""

import json
import re
import secrets
from functools import cache
from typing import Any

from benchmarks.harness.api import each
from benchmarks.harness.server import scratch_database
from benchmarks.interfaces import site as sites
from benchmarks.interfaces.case import run
from benchmarks.interfaces.site import VIGIL, Site
from benchmarks.pages_fill import BUSY_AGENT, QUIET_AGENT
from vigil import signing

SECRET = "whsec_benchmark"


async def fill(site: Site, text: str) -> str:
    for mark, kind in re.findall(r"([$@])(\w+)", text):
        value = str(await globals()[kind](site))
        if mark == "@":
            (site.folder / kind).write_text(value)
            value = str(site.folder / kind)
        text = text.replace(mark + kind, value, 1)
    return text


def rows(site: Site) -> dict[str, Any]:
    """A tool's arguments. The large ones are 1.9 MB."""
    return _rows(site.pick(1, 30_000))


@cache
def _rows(count: int) -> dict[str, Any]:
    row = {"amount": 12.5, "paid": False}
    return {"rows": [{"id": n, "to": f"payee-{n}", **row} for n in range(count)]}


async def args(site: Site) -> str:
    if "args" not in site.kept:
        site.kept["args"] = json.dumps(rows(site), separators=(",", ":"))
    return str(site.kept["args"])


async def signature(site: Site) -> str:
    return signing.sign(SECRET, await args(site))


async def name(site: Site) -> str:
    return f"n{secrets.token_hex(6)}"


async def note(site: Site) -> str:
    return "Checked. " * site.pick(1, 222)


async def limit(site: Site) -> int:
    return site.pick(10, 10_000)


async def policy(site: Site) -> str:
    return json.dumps(sites.policy(site.pick(1, 1000), await name(site)))


async def events(site: Site) -> str:
    return json.dumps(_events("gate.alert", "publisher", site.pick(1, 1000), "x" * 1900))


def _events(event: str, agent_id: str, count: int, reason: str = "") -> list[object]:
    return [{"event": event, "data": {"agent_id": agent_id, "reason": reason}}] * count


async def hold(site: Site) -> int:
    call = {"tool": await name(site), "args": rows(site)}
    answer = await site.link.submit(bytes(site.agent.request("POST", "/actions", call)))
    await site.settle()
    site.passing.push_async_callback(site.api.call, "POST", "/agents/timed/restore", {})
    return int(json.loads(answer.body)["action_id"])


async def agent(site: Site) -> str:
    """With as many open holds as an agent may have."""
    agent_id = await name(site)
    wanted = {"name": agent_id, "scopes": ["agent"], "agent_id": agent_id}
    own = site.api.using((await site.api.call("POST", "/keys", wanted))["key"])
    calls = ({"tool": "hold", "args": {"n": n}} for n in range(site.pick(1, 1000)))
    await each(own.call("POST", "/actions", call) for call in calls)
    await site.settle()
    return agent_id


async def collapsed(site: Site) -> str:
    await site.api.call("POST", f"/agents/{QUIET_AGENT}/collapse", {})
    await site.settle()
    return QUIET_AGENT


async def busy_agent(site: Site) -> str:
    return BUSY_AGENT


async def key(site: Site) -> int:
    wanted = {"name": await name(site), "scopes": ["read"]}
    return int((await site.api.call("POST", "/keys", wanted))["id"])


async def admin_key(site: Site) -> str:
    return site.api.key


async def url(site: Site) -> str:
    return site.original.receiver.url(0)


async def globs(site: Site) -> str:
    return "\n".join(f"team-{n}-*" for n in range(site.pick(1, 100)))


async def settings(site: Site) -> str:
    fields = {"url": await url(site), "events": ["gate.alert"], "description": await note(site)}
    return json.dumps({**fields, "agents": (await globs(site)).split()})


async def busy(site: Site) -> int:
    return site.original.busy_webhook


async def webhook(site: Site) -> int:
    """It has missed all of the history."""
    wanted = {"url": await url(site), "events": ["gate.alert"]}
    return int((await site.api.call("POST", "/webhooks", wanted))["id"])


async def inactive(site: Site) -> int:
    return int((await site.api.call("DELETE", f"/webhooks/{await webhook(site)}"))["id"])


async def backlogged(site: Site) -> int:
    webhook_id = await webhook(site)
    site.passing.enter_context(site.original.receiver.stalled())
    await site.api.call("POST", "/events", _events("gate.alert", "publisher", site.pick(1, 1000)))
    return webhook_id


async def delivery(site: Site) -> str:
    """Of the largest event."""
    [event] = _events("gate.alert", "publisher", 1, "x" * site.pick(1, 250_000))
    await site.api.call("POST", "/events", event)
    await site.settle()
    path = f"/webhooks/{site.original.newest_webhook}/deliveries?limit=1"
    return str((await site.api.call("GET", path))["items"][0]["id"])


async def checkpoints(site: Site) -> str:
    return site.original.checkpoints


async def export(site: Site) -> str:
    if "export" not in site.kept:
        _, site.kept["export"] = await run([VIGIL, "ledger", "export"], site.env())
    return str(site.kept["export"].decode())


async def new_file(site: Site) -> str:
    path = site.folder / await name(site)
    site.passing.callback(path.unlink, missing_ok=True)
    return str(path)


async def served(site: Site) -> str:
    """The option that names the database of the running server."""
    return _option(site.data_dir, site.database_url)


async def stopped(site: Site) -> str:
    """The same for a copy that nothing serves."""
    if "stopped" not in site.kept:
        database_url = None
        if site.postgres and site.database_url:
            database_url = await site.lasting.enter_async_context(scratch_database(site.postgres))
        site.kept["stopped"] = _option(site.original.copy(site.folder, database_url), database_url)
    return str(site.kept["stopped"])


async def backup(site: Site) -> str:
    """The file to restore. PostgreSQL is restored in place, so there it is nothing."""
    return "" if site.database_url else str(site.original.folder / "vigil.db")


async def sqlite(site: Site) -> str:
    return _option(site.original.copy(site.folder), None)


async def empty_postgres(site: Site) -> str:
    assert site.postgres
    return _option(None, await site.passing.enter_async_context(scratch_database(site.postgres)))


def _option(data_dir: object, database_url: str | None) -> str:
    return f"--database-url={database_url}" if database_url else f"--data-dir={data_dir}"

"""The API's routes and the console's forms, beside a bare commit of as many bytes."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from urllib.parse import urlencode

import apsw

from benchmarks.harness.load import Request
from benchmarks.interfaces.case import Case, check, timed
from benchmarks.interfaces.inputs import fill
from benchmarks.interfaces.site import Site
from vigil.server.api import api_routes
from vigil.server.console import console_views

_NOTE = '{"note": "$note"}'
# What stands in the path's slot, the body, and what the answer must hold.
ROUTES = {
    "POST /actions": ("", '{"tool": "pass", "args": $args}', '"allowed":true'),
    "POST /actions/{}/review": ("$hold", '{"outcome": "released"}', '"review":"released"'),
    "POST /agents/{}/collapse": ("$agent", _NOTE, '"state":"collapsed"'),
    "POST /agents/{}/restore": ("$collapsed", _NOTE, '"state":"active"'),
    "POST /events": ("", "$events", '"event_id"'),
    "POST /keys": ("", '{"name": "$name", "scopes": ["read"]}', '"key":"vigil_'),
    "DELETE /keys/{}": ("$key", "", '"revoked_at":"'),
    "PUT /policy": ("", "$policy", '"policy_digest"'),
    "POST /webhooks": ("", "$settings", '"secret"'),
    "PATCH /webhooks/{}": ("$webhook", "$settings", "Checked."),
    "DELETE /webhooks/{}": ("$backlogged", "", '"active":false'),
    "POST /webhooks/{}/test": ("$webhook", "", '"delivered":true'),
    "POST /webhooks/{}/rotate": ("$webhook", '{"grace": "1h"}', '"grace_until":"'),
    "POST /webhooks/{}/replay": ("$webhook", '{"since": "30d"}', '"since"'),
    "POST /deliveries/{}/retry": ("$delivery", "", '"status":"pending"'),
    "GET /metrics": ("", "", "vigil_deliveries_pending{"),
    "GET /openapi.json": ("", "", '"openapi"'),
}

_WEBHOOK = {"url": "$url", "events": "gate.alert", "description": "$note", "agents": "$globs"}
# The same, but it is the page after the redirect that must hold the text.
FORMS = {
    "/console/sign-in": ("", {"key": "$admin_key"}, 'name="csrf"'),
    "/console/sign-out": ("", {}, 'name="key"'),
    "/console/actions/{}/review": ("$hold", {"outcome": "released", "note": "$note"}, "Checked."),
    "/console/agent/collapse": ("$agent", {"note": "$note"}, "Collapsed. Every"),
    "/console/agent/restore": ("$collapsed", {"note": "$note"}, "Restored, with"),
    "/console/webhooks/new": ("", _WEBHOOK, "Created. Give"),
    "/console/webhooks/{}/edit": ("$webhook", _WEBHOOK, "Saved. Waiting"),
    "/console/webhooks/{}/test": ("$webhook", {}, "The test was delivered"),
    "/console/webhooks/{}/rotate": ("$webhook", {"grace": "1h"}, "Rotated. Give"),
    "/console/webhooks/{}/replay": ("$webhook", {"since": "30d"}, "Sending what it has missed"),
    "/console/webhooks/{}/deactivate": ("$backlogged", {}, "Deactivated. Its"),
    "/console/webhooks/{}/activate": ("$inactive", {}, "Active again"),
    "/console/deliveries/{}/retry": ("$delivery", {}, "Sending it again"),
}


def cases() -> Iterator[Case]:
    for name in ROUTES:
        yield Case(name, partial(call_route, name), _commit)
    for path in FORMS:
        yield Case(f"POST {path}", partial(_submit, path), _commit)


def required() -> set[str]:
    return {
        re.sub(r"\{[^/]*\}", "{}", f"{each.method} {each.path}")
        for each in [*api_routes(), *console_views()]
        if each.method != "GET"
    }


async def call_route(name: str, site: Site) -> float:
    slot, body, expected = ROUTES[name]
    method, path = name.format(await fill(site, slot)).split()
    site.kept["body"] = (await fill(site, body)).encode()
    key = site.agent.key if path == "/actions" else site.api.key
    request = bytes(Request(method, path, key, site.kept["body"]))
    seconds, answer = await timed(site.link.submit(request))
    check(expected.encode() in answer.body, answer)
    return seconds


async def _submit(path: str, site: Site) -> float:
    slot, fields, expected = FORMS[path]
    cookies: dict[str, str] = {}

    async def visit(path: str, body: bytes | None = None) -> str:
        """A page's text, or where a form leads."""
        method, url = "GET" if body is None else "POST", site.api.url + path
        async with site.api.session.request(
            method, url, data=body, cookies=cookies, allow_redirects=False
        ) as answer:
            text = await answer.text()
        check(answer.status == (200 if body is None else 303), text)
        cookies.update({name: cookie.value for name, cookie in answer.cookies.items()})
        return answer.headers.get("Location", text)

    await visit("/console/sign-in", f"key={site.api.key}".encode())
    [token] = re.findall(r'name="csrf" value="(\w+)"', await visit("/console/agents?limit=1"))
    form = {name: await fill(site, value) for name, value in fields.items()}
    site.kept["body"] = urlencode({**form, "csrf": token}).encode()
    subject = await fill(site, slot)
    address = path.format(subject) if "{}" in path else f"{path}?id={subject}"
    seconds, location = await timed(visit(address, site.kept["body"]))
    check(expected in await visit(location), f"{location} does not say {expected!r}")
    return seconds


async def _commit(site: Site) -> float:
    """The last request's body, synced by the database's driver, with no HTTP and no VIGIL."""
    if "commit" not in site.kept:
        if site.database_url:
            import psycopg

            connection = psycopg.connect(site.database_url, autocommit=True)
            connection.execute("CREATE TABLE floor (body bytea)")
            connection.execute("ALTER TABLE floor ALTER body SET STORAGE EXTERNAL")
        else:
            connection = apsw.Connection(str(site.folder / "floor.db"))
            connection.execute("PRAGMA journal_mode = wal; PRAGMA synchronous = full").fetchall()
            connection.execute("CREATE TABLE floor (body blob)")
        site.lasting.enter_context(closing(connection))
        insert = f"INSERT INTO floor VALUES ({'%b' if site.database_url else '?'})"
        site.kept["commit"] = partial(connection.execute, insert)
    began = time.perf_counter()
    site.kept["commit"]([site.kept["body"]])
    return time.perf_counter() - began

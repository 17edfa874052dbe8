import shlex
from typing import Any

from msgspec import Struct

from vigil.errors import Forbidden, Invalid
from vigil.fields import Id
from vigil.gate.agents.own_keys import MOST_KEYS
from vigil.jsontext import shape
from vigil.orgs.key_registry import KeyQuery, NewKey
from vigil.orgs.owners import agent_prefix
from vigil.server.console.visit import (
    Html,
    Notice,
    Redirect,
    Reply,
    Visit,
    address,
    change,
    page,
)
from vigil.server.routes.keys import create_key, list_keys, revoke_key

_KEYS = "/console/keys"
_LAPTOP = "/console/keys/laptop"


class _Chosen(Struct):
    id: Id


@page(_KEYS)
async def keys_page(visit: Visit) -> Reply:
    return Html("keys.html", keys=await list_keys(visit, visit.query(KeyQuery)))


@change("/console/keys/revoke", keys_page)
async def revoke(visit: Visit) -> Reply:
    key = await revoke_key(visit, visit.query(_Chosen).id)
    same_list = address(_KEYS, visit.request.query, id=None)
    return Redirect(same_list, Notice(f"The key {key.name} is revoked."))


@page("/console/keys/new")
async def new_key_page(visit: Visit) -> Reply:
    visit.key.require("admin")
    return Html("key_form.html")


@change("/console/keys/new", new_key_page)
async def create_any_key(visit: Visit) -> Reply:
    visit.key.require("admin")
    if "scopes" not in visit.form:
        raise Invalid("choose at least one scope")
    fields: dict[str, Any] = {
        "name": visit.text("name") or "",
        "scopes": visit.form.getall("scopes"),
    }
    fields |= {name: visit.text(name) for name in ("agent_id", "person", "expires_at")}
    fields |= {name: visit.lines(name) or None for name in ("groups", "policies", "agents")}
    created = await create_key(visit, shape(fields, NewKey))
    return Redirect(_KEYS, _shown_once(created.name, created.key))


@page(_LAPTOP)
async def laptop_page(visit: Visit) -> Reply:
    url = shlex.quote(visit.services.public_url)
    return Html("laptop.html", prefix=_own_prefix(visit), most_keys=MOST_KEYS, url=url)


@change(_LAPTOP, laptop_page)
async def create_laptop_key(visit: Visit) -> Reply:
    prefix, name = _own_prefix(visit), visit.text("name") or ""
    fields = {"name": name, "scopes": ["agent"], "agent_id": prefix + name}
    new = shape(fields | {"expires_at": visit.text("expires_at")}, NewKey)
    created = await create_key(visit, new)
    return Redirect(_LAPTOP, _shown_once(created.name, created.key))


def _own_prefix(visit: Visit) -> str:
    visit.key.require("member")
    if visit.key.person is None:
        raise Forbidden("this key names no person, so it can own no agent; use New key instead")
    return agent_prefix(visit.key.person)


def _shown_once(name: str, secret: str) -> Notice:
    return Notice(f"This is the key {name}. Save it now: it is not shown again.", secret=secret)

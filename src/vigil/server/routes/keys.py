from msgspec import Struct, convert

from vigil.orgs import keys
from vigil.orgs.keys import CreatedKey, KeyView, NewKey
from vigil.orgs.scopes import Scope
from vigil.pages import Page, PageQuery
from vigil.server.routing import Context, route


class Caller(Struct):
    id: int
    name: str
    scopes: list[Scope]
    agent_id: str | None
    org: str
    person: str | None
    groups: tuple[str, ...]
    policies: tuple[str, ...] | None
    agents: tuple[str, ...] | None


@route("POST", "/keys", "admin", status=201)
async def create_key(ctx: Context, body: NewKey) -> CreatedKey:
    """Makes a key. `key` is shown only here."""
    return await ctx.services.db.write(keys.create_key, ctx.key, body)


@route("GET", "/keys", "admin")
async def list_keys(ctx: Context, query: PageQuery) -> Page[KeyView]:
    """Lists keys, revoked ones too."""
    return await ctx.services.db.read(keys.list_keys, ctx.key.org_id, query)


@route("GET", "/keys/self", "read", "publish", "agent", "policy")
async def own_key(ctx: Context) -> Caller:
    """Shows the key that makes this request."""
    return convert(ctx.key, Caller, from_attributes=True)


@route("DELETE", "/keys/{key_id}", "admin", urgent=True)
async def revoke_key(ctx: Context, key_id: int) -> KeyView:
    """Revokes a key, on every node, from its next request."""
    return await ctx.services.db.write_urgent(keys.revoke_key, ctx.key, key_id)

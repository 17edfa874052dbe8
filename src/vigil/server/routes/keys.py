from msgspec import Struct, convert
from msgspec.structs import asdict

from vigil.gate.agents import own_keys
from vigil.orgs import key_registry
from vigil.orgs.key_registry import CreatedKey, KeyQuery, KeyView, NewKey
from vigil.orgs.owners import agent_prefix
from vigil.orgs.scopes import Scope
from vigil.pages import Page
from vigil.server.routing import Context, route
from vigil.times import format_optional_time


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
    expires_at: str | None
    agent_prefix: str | None  # The ids of the agents that a member makes begin with this.


@route("POST", "/keys", "admin", "member", status=201)
async def create_key(ctx: Context, body: NewKey) -> CreatedKey:
    """Makes a key. `key` is shown only here. A member makes only keys for their own agents."""
    return await ctx.services.db.write(own_keys.create_key, ctx.key, body)


@route("GET", "/keys", "admin", "member")
async def list_keys(ctx: Context, query: KeyQuery) -> Page[KeyView]:
    """Lists keys, revoked and expired ones too. A member sees only their own."""
    return await ctx.services.db.read(key_registry.list_keys, ctx.key, query)


@route("GET", "/keys/self", "read", "publish", "agent", "policy", "member")
async def own_key(ctx: Context) -> Caller:
    """Shows the key that makes this request."""
    key = ctx.key
    member = key.person if "member" in key.effective_scopes else None
    shown = {
        "expires_at": format_optional_time(key.expires_at),
        "agent_prefix": member and agent_prefix(member),
    }
    return convert(asdict(key) | shown, Caller)


@route("DELETE", "/keys/{key_id}", "admin", "member", urgent=True)
async def revoke_key(ctx: Context, key_id: int) -> KeyView:
    """Revokes a key, on every node, from its next request. A member revokes only their own."""
    return await ctx.services.db.write_urgent(key_registry.revoke_key, ctx.key, key_id)

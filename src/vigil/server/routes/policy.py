from msgspec import Struct

from vigil.fields import Name
from vigil.gate.records import policy_versions
from vigil.gate.records.policy_versions import PolicyVersion, PolicyView
from vigil.pages import Page, PageQuery
from vigil.server.routing import Context, route


class PolicyQuery(Struct, forbid_unknown_fields=True):
    digest: Name | None = None


class PolicySet(Struct):
    policy_digest: str


@route("PUT", "/policy", "admin")
async def put_policy(ctx: Context, body: bytes) -> PolicySet:
    """Replaces the policy. The body is YAML or JSON."""
    return PolicySet(await ctx.services.gate.set_policy(ctx.key, body))


@route("GET", "/policy", "read")
async def get_policy(ctx: Context, query: PolicyQuery) -> PolicyView:
    """Shows the policy in force, or the version with a given digest."""
    return await ctx.services.db.read(policy_versions.get_policy, ctx.key.org_id, query.digest)


@route("GET", "/policy/versions", "read")
async def list_policies(ctx: Context, query: PageQuery) -> Page[PolicyVersion]:
    """Lists the policy's versions."""
    return await ctx.services.db.read(policy_versions.list_policies, ctx.key.org_id, query)

from contextlib import nullcontext

from msgspec import Struct

from vigil.fields import Name, PolicyName
from vigil.gate.records.policies import named_policies
from vigil.gate.records.policies.named_policies import PolicySet, PolicyVersion, PolicyView
from vigil.gate.records.policies.versions import DEFAULT_NAME
from vigil.gate.shadow.report import ShadowQuery, ShadowReport, shadow_report
from vigil.pages import Page, PageQuery
from vigil.server.preconditions import Preconditions
from vigil.server.routing import Context, route


class NameQuery(Struct, forbid_unknown_fields=True):
    name: PolicyName = DEFAULT_NAME


class PolicyQuery(Struct, forbid_unknown_fields=True):
    digest: Name | None = None
    name: PolicyName | None = None


class VersionQuery(PageQuery):
    name: PolicyName = DEFAULT_NAME


@route("PUT", "/policy", "admin", "policy")
async def put_policy(ctx: Context, body: bytes, query: NameQuery) -> PolicySet:
    """Puts a policy in force under a name. The body is YAML or JSON."""
    db, key, check = ctx.services.db, ctx.key, Preconditions(ctx.request).check
    await db.read(named_policies.check_push, key, query.name, check)
    # A team loads one policy at a time, so that its examples cannot take every worker process.
    async with ctx.admission.processor.worker_turn() if key.policies else nullcontext():
        policy = await ctx.services.gate.load_policy(key.org_id, body)
    return await db.write(named_policies.push_policy, key, query.name, policy, body, check)


@route("GET", "/policy", "read", "policy")
async def get_policy(ctx: Context, query: PolicyQuery) -> PolicyView:
    """Shows the policy in force under a name, or the version with a given digest."""
    return await ctx.services.db.read(named_policies.get_policy, ctx.key, query.name, query.digest)


@route("DELETE", "/policy", "admin", "policy")
async def delete_policy(ctx: Context, query: NameQuery) -> PolicyVersion:
    """Takes a policy out of force. Its versions can still be read."""
    check = Preconditions(ctx.request).check
    return await ctx.services.db.write(named_policies.delete_policy, ctx.key, query.name, check)


# A handler's name is its `operationId`, by which generated clients know it.
@route("GET", "/policy/versions", "read", "policy")
async def list_policies(ctx: Context, query: VersionQuery) -> Page[PolicyVersion]:
    """Lists one policy's versions."""
    return await ctx.services.db.read(named_policies.list_versions, ctx.key, query.name, query)


@route("GET", "/policies", "read", "policy")
async def list_named_policies(ctx: Context, query: PageQuery) -> Page[PolicyVersion]:
    """Lists the policies in force."""
    return await ctx.services.db.read(named_policies.list_policies, ctx.key, query)


@route("GET", "/policy/shadow", "read", "policy")
async def get_shadow_report(ctx: Context, query: ShadowQuery) -> ShadowReport:
    """Reports which verdicts a shadow policy would have changed, by rule."""
    return await ctx.services.db.read(shadow_report, ctx.key, query)

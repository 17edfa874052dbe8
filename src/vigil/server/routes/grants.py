from vigil.gate.reviews import grants
from vigil.gate.reviews.grants import GrantQuery, GrantView
from vigil.pages import Page
from vigil.server.routing import Context, route


@route("GET", "/grants", "read", "member")
async def list_grants(ctx: Context, query: GrantQuery) -> Page[GrantView]:
    """Lists the grants in force; their texts need the scope `review`. A member sees their own."""
    return await ctx.services.db.read(grants.list_grants, ctx.key, query)


@route("DELETE", "/grants/{grant_id}", "review", "member", urgent=True)
async def end_grant(ctx: Context, grant_id: int) -> GrantView:
    """Ends a grant, on every node, from the next call."""
    return await ctx.services.db.write_urgent(grants.end_grant, ctx.key, grant_id)

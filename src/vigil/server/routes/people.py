from vigil.fields import Name
from vigil.orgs import groups, people
from vigil.orgs.groups import GroupQuery, GroupView, NewMapping
from vigil.orgs.people import PersonQuery, PersonView
from vigil.pages import Page, PageQuery
from vigil.server.routing import Context, route
from vigil.server.sso import access


@route("GET", "/people", "admin")
async def list_people(ctx: Context, query: PersonQuery) -> Page[PersonView]:
    """Lists the people who have signed in, and those whom a key names."""
    return await ctx.services.db.read(people.list_people, ctx.key.org_id, query)


@route("POST", "/people/{handle}/disable", "admin", urgent=True)
async def disable_person(ctx: Context, handle: Name) -> PersonView:
    """Ends a person's sessions and grants, and suspends their keys, on every node at once."""
    return await ctx.services.db.write_urgent(access.set_disabled, ctx.key, handle, True)


@route("POST", "/people/{handle}/enable", "admin")
async def enable_person(ctx: Context, handle: Name) -> PersonView:
    """Lets a disabled person sign in again, and their keys work again."""
    return await ctx.services.db.write(access.set_disabled, ctx.key, handle, False)


@route("GET", "/groups", "admin")
async def list_groups(ctx: Context, query: PageQuery) -> Page[GroupView]:
    """Lists the identity provider's groups that have scopes in this org."""
    return await ctx.services.db.read(groups.list_groups, ctx.key.org_id, query)


@route("PUT", "/groups", "admin", urgent=True)
async def map_group(ctx: Context, query: GroupQuery, body: NewMapping) -> GroupView:
    """Gives a group's members these scopes, in place of those that it gave before."""
    return await ctx.services.db.write_urgent(access.map_group, ctx.key, query.name, body.scopes)


@route("DELETE", "/groups", "admin", urgent=True)
async def unmap_group(ctx: Context, query: GroupQuery) -> GroupView:
    """Takes a group's scopes away from its members."""
    return await ctx.services.db.write_urgent(access.map_group, ctx.key, query.name, None)

from msgspec import Struct

from vigil.errors import Invalid
from vigil.fields import Name
from vigil.jsontext import shape
from vigil.orgs.groups import GroupQuery, NewMapping
from vigil.orgs.people import PersonQuery
from vigil.pages import PageQuery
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
from vigil.server.routes.people import (
    disable_person,
    enable_person,
    list_groups,
    list_people,
    map_group,
    unmap_group,
)

_PEOPLE = "/console/people"
_GROUPS = "/console/groups"


class _Chosen(Struct):
    handle: Name


@page(_PEOPLE)
async def people_page(visit: Visit) -> Reply:
    return Html("people.html", people=await list_people(visit, visit.query(PersonQuery)))


@change("/console/people/disable", people_page)
async def disable(visit: Visit) -> Reply:
    person = await disable_person(visit, visit.query(_Chosen).handle)
    return _same_list(
        visit, f"Disabled {person.handle}, who is signed out. Their keys have stopped."
    )


@change("/console/people/enable", people_page)
async def enable(visit: Visit) -> Reply:
    person = await enable_person(visit, visit.query(_Chosen).handle)
    return _same_list(visit, f"Enabled {person.handle}.")


@page(_GROUPS)
async def groups_page(visit: Visit) -> Reply:
    return Html("groups.html", groups=await list_groups(visit, visit.query(PageQuery)))


@change(_GROUPS, groups_page)
async def set_group(visit: Visit) -> Reply:
    visit.key.require("admin")
    if "scopes" not in visit.form:
        raise Invalid("choose at least one scope")
    named = shape({"name": visit.text("name") or ""}, GroupQuery)
    group = await map_group(
        visit, named, shape({"scopes": visit.form.getall("scopes")}, NewMapping)
    )
    return Redirect(_GROUPS, Notice(f"The group {group.name} has {', '.join(group.scopes)}."))


@change("/console/groups/remove", groups_page)
async def remove_group(visit: Visit) -> Reply:
    group = await unmap_group(visit, visit.query(GroupQuery))
    return Redirect(_GROUPS, Notice(f"The group {group.name} no longer gives access."))


def _same_list(visit: Visit, text: str) -> Redirect:
    return Redirect(address(_PEOPLE, visit.request.query, handle=None), Notice(text))

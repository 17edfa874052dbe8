from msgspec import Struct

from vigil.fields import Id
from vigil.gate.reviews.grants import GrantQuery
from vigil.server.console.visit import Html, Notice, Redirect, Reply, Visit, change, page
from vigil.server.routes.grants import end_grant, list_grants


class _Chosen(Struct):
    id: Id


@page("/console/grants")
async def grants_page(visit: Visit) -> Reply:
    return Html("grants.html", grants=await list_grants(visit, visit.query(GrantQuery)))


@change("/console/grants/end", grants_page)
async def end(visit: Visit) -> Reply:
    grant = await end_grant(visit, visit.query(_Chosen).id)
    return Redirect("/console/grants", Notice(f"Grant {grant.id} has ended."))

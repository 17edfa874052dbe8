from vigil.gate.reviews.grants import GrantQuery
from vigil.server.console.visit import ID, Html, Notice, Redirect, Reply, Visit, change, page
from vigil.server.routes.grants import end_grant, list_grants


@page("/console/grants")
async def grants_page(visit: Visit) -> Reply:
    return Html("grants.html", grants=await list_grants(visit, visit.query(GrantQuery)))


@change(f"/console/grants/{ID}/end", grants_page)
async def end(visit: Visit) -> Reply:
    await end_grant(visit, visit.id)
    return Redirect("/console/grants", Notice(f"Grant {visit.id} has ended."))

from vigil.gate.shadow.report import ShadowQuery
from vigil.server.console.visit import Html, Reply, Visit, page
from vigil.server.routes.policy import get_shadow_report


@page("/console/policy/shadow")
async def shadow_page(visit: Visit) -> Reply:
    return Html("shadow.html", report=await get_shadow_report(visit, visit.query(ShadowQuery)))

from vigil.pages import PageQuery
from vigil.server.console.visit import Html, Reply, Visit, page
from vigil.server.routes.policy import PolicyQuery, get_policy, list_policies


@page("/console/policy")
async def policy_page(visit: Visit) -> Reply:
    newest = await list_policies(visit, PageQuery(limit=1))
    return Html(
        "policy.html",
        policy=await get_policy(visit, visit.query(PolicyQuery)),
        in_force=next(iter(newest.items), None),
        versions=await list_policies(visit, visit.query(PageQuery)),
    )

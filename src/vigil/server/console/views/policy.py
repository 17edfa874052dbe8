from operator import attrgetter

import msgspec

from vigil.gate.policy.document import Counter
from vigil.gate.records.policies.named_policies import MAX_POLICIES
from vigil.gate.records.policies.versions import DEFAULT_NAME
from vigil.pages import PageQuery
from vigil.server.console.visit import POLICIES, Html, Reply, Visit, page
from vigil.server.routes.policy import (
    PolicyQuery,
    VersionQuery,
    get_policy,
    list_named_policies,
    list_policies,
)


class _Outline(msgspec.Struct):
    default: str
    counters: dict[str, Counter] = {}


@page(POLICIES)
async def policy_page(visit: Visit) -> Reply:
    """Lists the policies, unless one is asked for or there is only one."""
    query = visit.query(PolicyQuery)
    listed = await list_named_policies(visit, PageQuery(limit=MAX_POLICIES))
    in_force = {each.name: each for each in sorted(listed.items, key=attrgetter("name"))}
    if not (query.name or query.digest):
        if len(in_force) != 1:
            return Html("policies.html", policies=list(in_force.values()))
        [query.name] = in_force
    if query.digest is None and query.name not in in_force:  # A deleted policy shows its last text.
        last = await list_policies(visit, VersionQuery(query.name or DEFAULT_NAME, limit=1))
        query.digest = last.items[0].policy_digest if last.items else None
    policy = await get_policy(visit, query)
    wanted = visit.query(VersionQuery)
    wanted.name = policy.name
    return Html(
        "policy.html",
        policy=policy,
        outline=msgspec.json.decode(policy.policy, type=_Outline),
        in_force=in_force,
        versions=await list_policies(visit, wanted),
    )

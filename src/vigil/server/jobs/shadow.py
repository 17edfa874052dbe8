from vigil.gate.shadow import cursors
from vigil.server.jobs import job
from vigil.server.services import Services


@job(every=0.25, for_each=cursors.orgs_with_backlog)
async def judge_in_shadow(services: Services, org_id: int) -> bool:
    return await services.shadow.take_turns(org_id)

from vigil.orgs import idempotency
from vigil.server.jobs import job
from vigil.server.services import Services


@job(every=1, for_each=idempotency.orgs_with_expired_answers)
async def forget_expired_answers(services: Services, org_id: int) -> bool:
    return await services.db.write(idempotency.forget_expired_answers, org_id)

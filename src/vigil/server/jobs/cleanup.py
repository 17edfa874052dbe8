from vigil.orgs import idempotency
from vigil.server.jobs import job
from vigil.server.services import Services

_SECONDS = 5


@job(every=1, for_each=idempotency.orgs_with_expired_answers)
async def forget_expired_answers(services: Services, org_id: int) -> bool:
    return await services.db.write(idempotency.forget_expired_answers, org_id)


@job(every=_SECONDS)
async def drop_stalled_connections(services: Services) -> None:
    services.door.connections.drop_stalled(_SECONDS)

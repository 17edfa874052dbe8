from vigil.orgs import idempotency
from vigil.server.chores import chore
from vigil.server.services import Services


@chore(every=1)
async def forget_expired_answers(services: Services) -> bool:
    expired = await services.db.read(idempotency.expired_answers)
    for org_id, slots in expired.items():
        await services.db.write(idempotency.forget_answers, org_id, slots)
    return sum(map(len, expired.values())) == idempotency.FORGOTTEN_AT_ONCE

import asyncio

from vigil.gate import arguments, reviews
from vigil.orgs.orgs import org_ids
from vigil.server.chores import chore
from vigil.server.services import Services


class _OneReader(asyncio.Lock):
    """A look at every org at once would queue ahead of the reads that requests wait for."""


@chore(every=0.25, for_each=reviews.orgs_with_expired_holds)
async def expire_holds(services: Services, org_id: int) -> bool:
    return await services.db.write(reviews.expire_holds, org_id)


@chore(every=0.2)
async def wake_waiters(services: Services) -> None:
    await services.gate.waiters.look_for_verdicts()


@chore(every=1, for_each=lambda tx: [(org_id,) for org_id in org_ids(tx)])
async def erase_old_arguments(services: Services, org_id: int) -> bool:
    db, keep = services.db, services.settings.keep_args
    if keep is None:
        return False
    async with services.extras[_OneReader]:
        through = await db.read(arguments.erasable_through, org_id, keep)
    if through:
        await db.write(arguments.erase_arguments, org_id, through)
    return bool(through)

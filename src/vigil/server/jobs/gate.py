import asyncio

from vigil.gate.records import arguments, counters
from vigil.gate.reviews import expiry
from vigil.server.jobs import job
from vigil.server.services import Services


@job(every=0.25, for_each=expiry.orgs_with_expired_holds)
async def expire_holds(services: Services, org_id: int) -> bool:
    return await services.db.write(expiry.expire_holds, org_id)


@job(every=5, for_each=counters.orgs_with_expired_counters)
async def delete_expired_counters(services: Services, org_id: int) -> bool:
    return await services.db.write(counters.delete_expired_counters, org_id)


@job(every=0.2)
async def wake_waiters(services: Services) -> None:
    await services.gate.waiters.look_for_reviews()


@job(every=1)
async def erase_old_arguments(services: Services) -> bool:
    db, keep = services.db, services.settings.keep_args
    due = await db.read(arguments.erasable_by_org, keep) if keep is not None else {}
    # The orgs are erased side by side, so that a locked one holds up no other.
    await asyncio.gather(*(db.write(arguments.erase_arguments, *org) for org in due.items()))
    return bool(due)

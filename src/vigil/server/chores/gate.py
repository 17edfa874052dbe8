from vigil.gate import arguments, reviews
from vigil.orgs.orgs import org_ids
from vigil.server.chores import chore
from vigil.server.services import Services


@chore(every=0.25)
async def expire_holds(services: Services) -> bool:
    expired = await services.db.read(reviews.expired_holds)
    for org_id, action_ids in expired.items():
        await services.db.write(reviews.expire_holds, org_id, action_ids)
    return bool(expired)


@chore(every=0.2)
async def wake_waiters(services: Services) -> None:
    await services.gate.waiters.look_for_verdicts()


@chore(every=1)
async def erase_old_arguments(services: Services) -> bool:
    keep, erased = services.settings.keep_args, False
    if keep is not None:
        for org_id in await services.db.read(org_ids):
            if through := await services.db.read(arguments.erasable_through, org_id, keep):
                await services.db.write(arguments.erase_arguments, org_id, through)
                erased = True
    return erased

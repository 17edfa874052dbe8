from collections.abc import Callable

from vigil.db.tx import Tx
from vigil.server.chores import chore
from vigil.server.services import Services
from vigil.webhooks import cancel, outages, replay


@chore(every=0.5)
async def finish_cancellations(services: Services) -> bool:
    return await _step_each(services, cancel.unfinished_cancellations, cancel.cancel_waiting)


@chore(every=0.5)
async def continue_replays(services: Services) -> bool:
    return await _step_each(services, replay.unfinished_replays, replay.continue_replay)


@chore(every=1)
async def report_outages(services: Services) -> None:
    await _step_each(services, outages.unreported_outages, outages.report_outage)


async def _step_each(
    services: Services,
    find: Callable[[Tx], list[tuple[int, int]]],
    step: Callable[[Tx, int, int], object],
) -> bool:
    found = await services.db.read(find)
    for org_id, webhook_id in found:
        await services.db.write(step, org_id, webhook_id)
    return bool(found)

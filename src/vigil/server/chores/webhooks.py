from vigil.server.chores import chore
from vigil.server.services import Services
from vigil.webhooks import cancel


@chore(every=0.5)
async def finish_cancellations(services: Services) -> bool:
    cancelled = 0
    for org_id, webhook_id in await services.db.read(cancel.unfinished_cancellations):
        cancelled += await services.db.write(cancel.cancel_waiting, org_id, webhook_id)
    return cancelled > 0

from vigil.server.jobs import job
from vigil.server.services import Services
from vigil.webhooks.outbox import cancel, checkpoints, outages, replay


@job(every=0.5, for_each=cancel.unfinished_cancellations)
async def finish_cancellations(services: Services, org_id: int, webhook_id: int) -> object:
    return await services.db.write(cancel.cancel_waiting, org_id, webhook_id)


@job(every=0.5, for_each=replay.unfinished_replays)
async def continue_replays(services: Services, org_id: int, webhook_id: int) -> object:
    return await services.db.write(replay.continue_replay, org_id, webhook_id)


@job(every=1, for_each=outages.unreported_outages)
async def report_outages(services: Services, org_id: int, webhook_id: int) -> None:
    await services.db.write(outages.report_outage, org_id, webhook_id)


@job(every=1, for_each=checkpoints.due_checkpoints)
async def send_checkpoints(services: Services, org_id: int) -> None:
    data = await services.db.read(checkpoints.checkpoint_data, org_id)
    await services.db.write(checkpoints.send_checkpoint, org_id, data)

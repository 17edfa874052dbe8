from vigil.server.jobs import job
from vigil.server.services import Services
from vigil.webhooks.outbox import checkpoints


@job(every=1, for_each=checkpoints.due_checkpoints)
async def send_checkpoints(services: Services, org_id: int) -> None:
    data = await services.db.read(checkpoints.checkpoint_data, org_id)
    await services.db.write(checkpoints.send_checkpoint, org_id, data)

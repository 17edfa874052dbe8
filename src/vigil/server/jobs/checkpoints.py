from vigil.server.jobs import job
from vigil.server.services import Services
from vigil.webhooks import witness


@job(every=1, for_each=witness.due_checkpoints)
async def send_checkpoints(services: Services, org_id: int) -> None:
    data = await services.db.read(witness.checkpoint_data, org_id)
    await services.db.write(witness.send_checkpoint, org_id, data)

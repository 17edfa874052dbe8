from vigil.server.chores import chore
from vigil.server.services import Services
from vigil.webhooks import witness
from vigil.webhooks.jobs import run_jobs


@chore(every=1)
async def send_checkpoints(services: Services) -> None:
    db = services.db

    async def send(org_id: int) -> None:
        data = await db.read(witness.checkpoint_data, org_id)
        await db.write(witness.send_checkpoint, org_id, data)

    await run_jobs("sending a checkpoint", 1, lambda: db.read(witness.due_checkpoints), send)

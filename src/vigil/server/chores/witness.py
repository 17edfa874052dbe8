from vigil.server.chores import chore
from vigil.server.services import Services
from vigil.webhooks import witness


@chore(every=1)
async def send_checkpoints(services: Services) -> None:
    due = await services.db.read(witness.due_checkpoints)
    for org_id, data in due.items():
        await services.db.write(witness.send_checkpoint, org_id, data)

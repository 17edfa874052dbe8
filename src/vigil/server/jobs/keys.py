from vigil.orgs.last_use import store_uses
from vigil.server.jobs import job
from vigil.server.services import Services


@job(every=2)
async def store_last_uses(services: Services) -> None:
    for org_id, uses in services.door.uses.due().items():
        await services.db.write(store_uses, org_id, uses)
        services.door.uses.note_stored(org_id, uses)

from vigil.server.jobs import job
from vigil.server.services import Services

_SECONDS = 5


@job(every=_SECONDS)
async def drop_stalled_connections(services: Services) -> None:
    services.door.connections.drop_stalled(_SECONDS)

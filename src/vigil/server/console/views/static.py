from aiohttp import web

from vigil.errors import NotFound
from vigil.server.console.assets import CONTENT_TYPES, asset_address, asset_bytes
from vigil.server.console.visit import Reply, Visit, page


@page("/console/static/{name}", public=True)
async def static_file(visit: Visit) -> Reply:
    name = visit.request.match_info["name"]
    if name not in CONTENT_TYPES:
        raise NotFound("the console has no such file")
    response = web.Response(body=asset_bytes(name), content_type=CONTENT_TYPES[name])
    # During an upgrade, an old node may be asked for the new file.
    if visit.request.raw_path == asset_address(name):
        response.headers["Cache-Control"] = "public, max-age=31536000, immutable"
    return response

import asyncio
from functools import cache
from typing import Annotated, Any

from msgspec import Raw

from vigil.jsontext import encode
from vigil.server.routes import api_routes
from vigil.server.routing import Context, route


@route("GET", "/openapi.json")
async def get_openapi(ctx: Context) -> Annotated[Raw, dict[str, Any]]:
    """Describes this API and its webhooks, in OpenAPI 3.1."""
    return await asyncio.to_thread(_document)


@cache
def _document() -> Raw:
    from vigil.server.openapi.document import describe

    return Raw(encode(describe(api_routes())))

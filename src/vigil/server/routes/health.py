from typing import Literal

from msgspec import Struct

from vigil.errors import Unavailable
from vigil.server.routing import Context, route


class Health(Struct):
    status: Literal["ok"]


@route("GET", "/healthz")
async def health(ctx: Context) -> Health:
    """Answers 200 only while the database takes writes and the dispatcher runs."""
    if not ctx.services.running:
        raise Unavailable("the dispatcher is not running")
    await ctx.services.db.probe()
    return Health("ok")

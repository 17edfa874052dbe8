from typing import Literal

from msgspec import Struct

from vigil.errors import Unavailable
from vigil.server.routing import Context, route


class Health(Struct, omit_defaults=True):
    status: Literal["ok"]
    warning: str | None = None


@route("GET", "/healthz")
async def health(ctx: Context) -> Health:
    """Answers 200 only while the database takes writes and the dispatcher runs."""
    if not ctx.services.running:
        raise Unavailable("the dispatcher is not running")
    await ctx.services.db.probe()
    # A load balancer must keep sending requests here, or no one could collapse an agent.
    if ctx.services.db.nearly_full:
        return Health("ok", "the server's disk is nearly full; free some space")
    return Health("ok")

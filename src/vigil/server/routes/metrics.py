from vigil.server.metrics import CONTENT_TYPE, Meters, exposition
from vigil.server.routing import Context, Text, route


@route("GET", "/metrics", "read")
async def metrics(ctx: Context) -> Text:
    """Shows the process and the caller's org to Prometheus."""
    meters = ctx.services.extras[Meters]
    text = await ctx.services.db.read(exposition, meters, ctx.key.org_id, ctx.key.org)
    return Text(text, CONTENT_TYPE)

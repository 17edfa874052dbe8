from vigil.server.metrics import CONTENT_TYPE, exposition, overload_exposition, shadow_exposition
from vigil.server.routing import Context, Text, route


@route("GET", "/metrics", "read")
async def metrics(ctx: Context) -> Text:
    """Shows the process and the caller's org to Prometheus."""
    services, org = ctx.services, (ctx.key.org_id, ctx.key.org)
    text = await services.db.read(exposition, services.meters, *org)
    text += overload_exposition(services.door.throttled, services.db.nearly_full, *org)
    text += shadow_exposition(services.shadow.calls, *org)
    return Text(text, CONTENT_TYPE)

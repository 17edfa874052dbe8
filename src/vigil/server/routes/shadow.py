from vigil.gate.shadow.report import ShadowQuery, ShadowReport, shadow_report
from vigil.server.routing import Context, route


@route("GET", "/policy/shadow", "read", "policy")
async def get_shadow_report(ctx: Context, query: ShadowQuery) -> ShadowReport:
    """Reports which verdicts a shadow policy would have changed, by rule."""
    return await ctx.services.db.read(shadow_report, ctx.key, query)

from vigil.pages import Page, PageQuery
from vigil.server.routing import Context, route
from vigil.webhooks import deliveries, registry
from vigil.webhooks.deliveries import DeliveryQuery, DeliveryView
from vigil.webhooks.ping import PingResult, ping
from vigil.webhooks.registry import CreatedWebhook, NewWebhook, WebhookView


@route("POST", "/webhooks", "admin", status=201)
async def create_webhook(ctx: Context, body: NewWebhook) -> CreatedWebhook:
    """Registers a receiver. `secret` is shown only here."""
    allowed = ctx.services.settings.allowed_networks
    return await ctx.services.db.write(registry.create_webhook, ctx.key, body, allowed)


@route("GET", "/webhooks", "read")
async def list_webhooks(ctx: Context, query: PageQuery) -> Page[WebhookView]:
    """Lists webhooks, inactive ones too."""
    return await ctx.services.db.read(registry.list_webhooks, ctx.key.org_id, query)


@route("GET", "/webhooks/{webhook_id}", "read")
async def get_webhook(ctx: Context, webhook_id: int) -> WebhookView:
    """Shows a webhook and its health."""
    return await ctx.services.db.read(registry.get_webhook, ctx.key.org_id, webhook_id)


@route("DELETE", "/webhooks/{webhook_id}", "admin")
async def deactivate_webhook(ctx: Context, webhook_id: int) -> WebhookView:
    """Deactivates a webhook and cancels its waiting deliveries. Nothing is deleted."""
    return await ctx.services.db.write(registry.deactivate_webhook, ctx.key, webhook_id)


@route("POST", "/webhooks/{webhook_id}/test", "admin")
async def test_webhook(ctx: Context, webhook_id: int) -> PingResult:
    """Sends a signed ping now."""
    return await ping(ctx.services.db, ctx.services.sender, ctx.key, webhook_id)


@route("GET", "/webhooks/{webhook_id}/deliveries", "read")
async def list_deliveries(
    ctx: Context, webhook_id: int, query: DeliveryQuery
) -> Page[DeliveryView]:
    """Lists a webhook's deliveries."""
    return await ctx.services.db.read(deliveries.list_deliveries, ctx.key.org_id, webhook_id, query)

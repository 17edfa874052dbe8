from vigil.pages import Page, PageQuery
from vigil.server.routing import Context, route
from vigil.webhooks.dispatch.ping import PingResult, ping
from vigil.webhooks.outbox import deliveries, replay, resend, stats
from vigil.webhooks.outbox.cancel import cancel_waiting, change_and_cancel
from vigil.webhooks.outbox.deliveries import DeliveryDetail, DeliveryQuery, DeliveryView
from vigil.webhooks.outbox.replay import NewReplay, ReplayStarted
from vigil.webhooks.outbox.stats import StatsQuery, WebhookStats
from vigil.webhooks.subscriptions import registry, views
from vigil.webhooks.subscriptions.registry import (
    CreatedWebhook,
    NewWebhook,
    Rotation,
    WebhookChange,
)
from vigil.webhooks.subscriptions.views import WebhookView


@route("POST", "/webhooks", "admin", status=201)
async def create_webhook(ctx: Context, body: NewWebhook) -> CreatedWebhook:
    """Registers a receiver. `secret` is shown only here."""
    allowed = ctx.services.settings.allowed_networks
    return await ctx.services.db.write(registry.create_webhook, ctx.key, body, allowed)


@route("GET", "/webhooks", "read")
async def list_webhooks(ctx: Context, query: PageQuery) -> Page[WebhookView]:
    """Lists webhooks, inactive ones too."""
    return await ctx.services.db.read(views.list_webhooks, ctx.key.org_id, query)


@route("GET", "/webhooks/{webhook_id}", "read")
async def get_webhook(ctx: Context, webhook_id: int) -> WebhookView:
    """Shows a webhook and its health."""
    return await ctx.services.db.read(views.get_webhook, ctx.key.org_id, webhook_id)


@route("PATCH", "/webhooks/{webhook_id}", "admin")
async def change_webhook(ctx: Context, webhook_id: int, body: WebhookChange) -> WebhookView:
    """Changes the fields that are given. Waiting deliveries use the new values."""
    db, allowed = ctx.services.db, ctx.services.settings.allowed_networks
    # A large backlog is cancelled in chunks, and none of it may come back to life.
    if body.active is True:
        while await db.write(cancel_waiting, ctx.key.org_id, webhook_id) > 0:
            pass
    return await db.write(change_and_cancel, ctx.key, webhook_id, body, allowed)


@route("DELETE", "/webhooks/{webhook_id}", "admin")
async def deactivate_webhook(ctx: Context, webhook_id: int) -> WebhookView:
    """Deactivates a webhook and cancels its waiting deliveries. Nothing is deleted."""
    return await change_webhook(ctx, webhook_id, WebhookChange(active=False))


@route("POST", "/webhooks/{webhook_id}/test", "admin")
async def test_webhook(ctx: Context, webhook_id: int) -> PingResult:
    """Sends a signed ping now."""
    return await ping(ctx.services.db, ctx.services.sender, ctx.key, webhook_id)


@route("POST", "/webhooks/{webhook_id}/rotate", "admin")
async def rotate_secret(ctx: Context, webhook_id: int, body: Rotation) -> CreatedWebhook:
    """Makes a new `secret`, shown only here. For `grace`, at most 12h, the old one signs too."""
    return await ctx.services.db.write(registry.rotate_secret, ctx.key, webhook_id, body)


@route("POST", "/webhooks/{webhook_id}/replay", "admin", status=202)
async def replay_events(ctx: Context, webhook_id: int, body: NewReplay) -> ReplayStarted:
    """Sends every matching event that the webhook has not received `since` a time, or a duration
    ago. The webhook shows `replaying` until all are queued."""
    db = ctx.services.db
    since, first = await db.read(replay.locate, ctx.key.org_id, body.since)
    older_dead = await db.read(replay.count_dead_before, webhook_id, first)
    started = await db.write(replay.start_replay, ctx.key, webhook_id, since, first)
    started.older_dead = older_dead
    return started


@route("GET", "/webhooks/{webhook_id}/stats", "read")
async def webhook_stats(ctx: Context, webhook_id: int, query: StatsQuery) -> WebhookStats:
    """Shows attempts' results and mean duration over the last `hours`."""
    return await ctx.services.db.read(stats.webhook_stats, ctx.key.org_id, webhook_id, query)


@route("GET", "/webhooks/{webhook_id}/deliveries", "read")
async def list_deliveries(
    ctx: Context, webhook_id: int, query: DeliveryQuery
) -> Page[DeliveryView]:
    """Lists a webhook's deliveries."""
    return await ctx.services.db.read(deliveries.list_deliveries, ctx.key.org_id, webhook_id, query)


@route("GET", "/deliveries/{delivery_id}", "read")
async def get_delivery(ctx: Context, delivery_id: str) -> DeliveryDetail:
    """Shows a delivery with its envelope and attempts; replies need the scope `admin`."""
    return await ctx.services.db.read(deliveries.get_delivery, ctx.key, delivery_id)


@route("POST", "/deliveries/{delivery_id}/retry", "admin")
async def retry_delivery(ctx: Context, delivery_id: str) -> DeliveryView:
    """Sends a delivery again now, with the same id and a fresh schedule."""
    return await ctx.services.db.write(resend.retry_delivery, ctx.key, delivery_id)

from typing import Annotated

from msgspec import Meta, Struct

from vigil.pages import PageQuery
from vigil.server.console.charts import results_chart
from vigil.server.console.rendering import instant
from vigil.server.console.visit import ID, Html, Notice, Redirect, Reply, Visit, change, page
from vigil.server.routes import webhooks as api
from vigil.times import HOUR
from vigil.webhooks.outbox.deliveries import DeliveryQuery
from vigil.webhooks.outbox.lifecycle import STATUSES
from vigil.webhooks.outbox.replay import NewReplay
from vigil.webhooks.outbox.stats import StatsQuery
from vigil.webhooks.subscriptions.registry import Rotation, WebhookChange


class ChartQuery(Struct):
    hours: Annotated[int, Meta(ge=1, le=720)] | None = None


def back_to(webhook_id: int, notice: Notice) -> Redirect:
    return Redirect(f"/console/webhooks/{webhook_id}", notice)


@page("/console/webhooks")
async def webhooks_page(visit: Visit) -> Reply:
    return Html("webhooks.html", webhooks=await api.list_webhooks(visit, visit.query(PageQuery)))


@page(f"/console/webhooks/{ID}")
async def webhook_page(visit: Visit) -> Reply:
    webhook, now = await api.get_webhook(visit, visit.id), visit.services.clock.now()
    is_new = now - instant(webhook.created_at) < HOUR
    hours = visit.query(ChartQuery).hours or (1 if is_new else 24)
    return Html(
        "webhook.html",
        webhook=webhook,
        hours=hours,
        chart=results_chart(await api.webhook_stats(visit, visit.id, StatsQuery(hours)), now),
        deliveries=await api.list_deliveries(visit, visit.id, visit.query(DeliveryQuery)),
        statuses=STATUSES,
    )


@change(f"/console/webhooks/{ID}/test", webhook_page)
async def send_test(visit: Visit) -> Reply:
    ping = await api.test_webhook(visit, visit.id)
    if ping.delivered:
        return back_to(visit.id, Notice(f"The test was delivered: HTTP {ping.status_code}."))
    return back_to(visit.id, Notice(f"The test failed: {ping.error}", "bad"))


@change(f"/console/webhooks/{ID}/rotate", webhook_page)
async def rotate(visit: Visit) -> Reply:
    rotated = await api.rotate_secret(visit, visit.id, Rotation(visit.text("grace")))
    text = "Rotated. Give the receiver this signing secret now: it is not shown again."
    return back_to(visit.id, Notice(text, secret=rotated.secret))


@change(f"/console/webhooks/{ID}/replay", webhook_page)
async def replay(visit: Visit) -> Reply:
    started = await api.replay_events(visit, visit.id, NewReplay(visit.text("since") or ""))
    text = f"Sending what it has missed since {started.since}."
    if older := started.older_dead:
        text += f" Dead deliveries from before then, which an earlier time sends: {older:,}."
    return back_to(visit.id, Notice(text))


@change(f"/console/webhooks/{ID}/deactivate", webhook_page)
async def deactivate(visit: Visit) -> Reply:
    await api.deactivate_webhook(visit, visit.id)
    return back_to(visit.id, Notice("Deactivated. Its waiting deliveries are cancelled."))


@change(f"/console/webhooks/{ID}/activate", webhook_page)
async def activate(visit: Visit) -> Reply:
    await api.change_webhook(visit, visit.id, WebhookChange(active=True))
    return back_to(visit.id, Notice("Active again. A replay sends what it has missed."))


@page("/console/deliveries/{id}")
async def delivery_page(visit: Visit) -> Reply:
    delivery = await api.get_delivery(visit, visit.request.match_info["id"])
    webhook = await api.get_webhook(visit, delivery.webhook_id)
    return Html("delivery.html", delivery=delivery, webhook=webhook)


@change("/console/deliveries/{id}/retry", delivery_page)
async def retry(visit: Visit) -> Reply:
    delivery = await api.retry_delivery(visit, visit.request.match_info["id"])
    return Redirect(f"/console/deliveries/{delivery.id}", Notice("Sending it again now."))

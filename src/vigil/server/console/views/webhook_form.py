from typing import Any, get_args

from multidict import MultiDict

from vigil.errors import Invalid
from vigil.events.names import GateEvent
from vigil.jsontext import shape
from vigil.server.console.views.webhooks import back_to
from vigil.server.console.visit import ID, Html, Notice, Reply, Visit, change, page
from vigil.server.routes.webhooks import change_webhook, create_webhook, get_webhook
from vigil.webhooks.formats import FORMATS
from vigil.webhooks.subscriptions.registry import NewWebhook, WebhookChange
from vigil.webhooks.subscriptions.views import WebhookView

_DEFAULTED = ("format", "max_concurrency")  # blank leaves these to the API


@page("/console/webhooks/new")
async def new_webhook_page(visit: Visit) -> Reply:
    visit.key.require("admin")
    defaults = MultiDict[str]([("events", name) for name in get_args(GateEvent)])
    return _form_page(visit, None, defaults)


@change("/console/webhooks/new", new_webhook_page)
async def create(visit: Visit) -> Reply:
    created = await create_webhook(visit, shape(_fields(visit), NewWebhook, from_text=True))
    text = "Created. Give the receiver this signing secret now: it is not shown again."
    return back_to(created.id, Notice(text, secret=created.secret))


@page(f"/console/webhooks/{ID}/edit")
async def edit_webhook_page(visit: Visit) -> Reply:
    visit.key.require("admin")
    webhook = await get_webhook(visit, visit.id)
    return _form_page(visit, webhook, _filled_from(webhook))


@change(f"/console/webhooks/{ID}/edit", edit_webhook_page)
async def edit(visit: Visit) -> Reply:
    webhook, fields = await get_webhook(visit, visit.id), _fields(visit)
    # The form never had the credentials, so a masked or blank one means "keep it".
    if fields["url"] == webhook.url:
        del fields["url"]
    for name in ("token", "headers"):
        if fields[name] is None and name not in visit.form.getall("remove", []):
            del fields[name]
    await change_webhook(visit, visit.id, shape(fields, WebhookChange, from_text=True))
    return back_to(visit.id, Notice("Saved. Waiting deliveries use the new settings."))


def _form_page(visit: Visit, webhook: WebhookView | None, filled: MultiDict[str]) -> Html:
    return Html("webhook_form.html", webhook=webhook, filled=visit.form or filled, formats=FORMATS)


def _filled_from(webhook: WebhookView) -> MultiDict[str]:
    return MultiDict[str](
        [("events", name) for name in webhook.events],
        url=webhook.url,
        format=webhook.format,
        description=webhook.description or "",
        agents="\n".join(webhook.agents or ()),
        rules="\n".join(webhook.rules or ()),
        ca=(webhook.tls and webhook.tls.ca) or "",
        server_name=(webhook.tls and webhook.tls.server_name) or "",
        max_concurrency=str(webhook.max_concurrency),
    )


def _fields(visit: Visit) -> dict[str, Any]:
    if "events" not in visit.form:
        raise Invalid("choose at least one event")
    fields = {
        "url": visit.text("url") or "",
        "events": visit.form.getall("events"),
        "description": visit.text("description"),
        "token": visit.text("token"),
        "headers": _headers(visit.lines("headers")) or None,
        "tls": {"ca": visit.text("ca"), "server_name": visit.text("server_name")},
        "agents": visit.lines("agents") or None,
        "rules": visit.lines("rules") or None,
    }
    return fields | {name: text for name in _DEFAULTED if (text := visit.text(name))}


def _headers(lines: list[str]) -> dict[str, str]:
    parts = [line.partition(":") for line in lines]
    headers = {name.strip(): value for name, colon, value in parts if colon}
    if len(headers) < len(lines):
        raise Invalid("headers: give each once, on a line of its own, like X-Team: security")
    return headers

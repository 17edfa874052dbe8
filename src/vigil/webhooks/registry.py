"""Registers, lists and deactivates webhooks."""

import secrets
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict
from yarl import URL

from vigil.db.engine import Row
from vigil.db.tx import Tx
from vigil.errors import Conflict, Invalid, NotFound
from vigil.fields import Name, Note
from vigil.orgs.keys import Key, lock_as
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time
from vigil.webhooks.addresses import Network, objection
from vigil.webhooks.cancel import cancel_waiting
from vigil.webhooks.endpoint import Config, EndpointChanged, seal_config, unseal_config
from vigil.webhooks.formats import Format
from vigil.webhooks.names import EventName

MAX_ACTIVE = 1000

_SELECT = (
    "SELECT id, active, config, created_at, pending, dead, failing_since "
    "FROM webhooks JOIN webhook_health ON webhook_id = id WHERE org_id = ?"
)


class NewWebhook(Struct, forbid_unknown_fields=True):
    url: Annotated[str, Meta(max_length=2048)]
    events: Annotated[list[EventName], Meta(min_length=1, max_length=20)]
    format: Format = "json"
    description: Note | None = None
    agents: Annotated[list[Name], Meta(max_length=100)] | None = None
    max_concurrency: Annotated[int, Meta(ge=1, le=256)] = 64


class WebhookView(Struct):
    id: int
    url: str
    events: list[EventName]
    format: Format
    description: str | None
    agents: list[str] | None
    max_concurrency: int
    active: bool
    created_at: str
    secret_hint: str
    pending: int
    dead: int
    failing_since: str | None


class CreatedWebhook(WebhookView):
    secret: str


def create_webhook(tx: Tx, key: Key, new: NewWebhook, allowed: Sequence[Network]) -> CreatedWebhook:
    url = _check_url(new.url, allowed)
    head = lock_as(tx, key)
    active = tx.value("SELECT count(*) FROM webhooks WHERE org_id = ? AND active", key.org_id)
    if active >= MAX_ACTIVE:
        raise Conflict(f"an org has at most {MAX_ACTIVE:,} active webhooks; deactivate one")
    config = Config(**asdict(new), secret=f"whsec_{secrets.token_urlsafe(32)}")
    webhook_id = head.next_object_id()
    tx.run(
        "INSERT INTO webhooks VALUES (?, ?, true, 1, ?, ?)",
        webhook_id,
        key.org_id,
        seal_config(tx, config),
        tx.now,
    )
    tx.run("INSERT INTO webhook_health (webhook_id) VALUES (?)", webhook_id)
    head.record_change(
        "webhook.created",
        {
            "by": key.name,
            "webhook_id": webhook_id,
            "receiver": f"{url.scheme}://{url.host_subcomponent}",
            "events": config.events,
            "format": config.format,
        },
    )
    return CreatedWebhook(**asdict(get_webhook(tx, key.org_id, webhook_id)), secret=config.secret)


def deactivate_webhook(tx: Tx, key: Key, webhook_id: int) -> WebhookView:
    head = lock_as(tx, key)
    view = get_webhook(tx, key.org_id, webhook_id)
    if view.active:
        tx.run(
            "UPDATE webhooks SET active = false, revision = revision + 1 WHERE id = ?", webhook_id
        )
        head.record_change("webhook.deactivated", {"by": key.name, "webhook_id": webhook_id})
        tx.notify(EndpointChanged(webhook_id))
        view.active = False
        view.pending -= cancel_waiting(tx, key.org_id, webhook_id)
    return view


def get_webhook(tx: Tx, org_id: int, webhook_id: int) -> WebhookView:
    row = tx.one(f"{_SELECT} AND id = ?", org_id, webhook_id)
    if row is None:
        raise NotFound(f"there is no webhook {webhook_id}")
    return _view(tx, row)


def list_webhooks(tx: Tx, org_id: int, query: PageQuery) -> Page[WebhookView]:
    rows = tx.all(
        f"{_SELECT} AND id < ? ORDER BY id DESC LIMIT ?", org_id, query.before, query.limit + 1
    )
    return page_of([_view(tx, row) for row in rows], [row[0] for row in rows], query.limit)


def _check_url(text: str, allowed: Sequence[Network]) -> URL:
    try:
        url = URL(text)
    except ValueError:
        raise Invalid("url: write it like https://example.com/vigil") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise Invalid("url: write it like https://example.com/vigil")
    try:
        address = ip_address(url.host)
    except ValueError:
        return url
    if refusal := objection(address, allowed, tls=url.scheme == "https"):
        raise Invalid(f"url: {refusal}")
    return url


def _view(tx: Tx, row: Row) -> WebhookView:
    webhook_id, active, sealed, created_at, pending, dead, failing_since = row
    config = unseal_config(tx, sealed)
    return WebhookView(
        id=webhook_id,
        url=config.url,
        events=config.events,
        format=config.format,
        description=config.description,
        agents=config.agents,
        max_concurrency=config.max_concurrency,
        active=bool(active),
        created_at=format_time(created_at),
        secret_hint=config.secret[-8:],
        pending=pending,
        dead=dead,
        failing_since=format_optional_time(failing_since),
    )

"""Shows webhooks, with their health added and their credentials masked."""

from msgspec import Struct

from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.events.names import EventName
from vigil.pages import Page, PageQuery, fitting, page_of
from vigil.times import format_optional_time, format_time
from vigil.webhooks.formats import FormatName
from vigil.webhooks.subscriptions.settings import Tls, unseal_settings
from vigil.webhooks.subscriptions.urls import MASK, masked_url


class _Row(Struct):
    id: int
    active: bool
    config: bytes
    created_at: int
    pending: int
    dead: int
    failing_since: int | None
    replaying: bool


_REPLAYING = "EXISTS (SELECT 1 FROM replays WHERE replays.webhook_id = webhooks.id)"
_SELECT = (
    f"SELECT {columns_of(_Row, replaying=_REPLAYING)} "
    "FROM webhooks JOIN webhook_health ON webhook_id = id WHERE org_id = ?"
)


class WebhookView(Struct):
    id: int
    url: str
    events: list[EventName]
    format: FormatName
    description: str | None
    has_token: bool
    headers: dict[str, str]
    tls: Tls | None
    agents: list[str] | None
    rules: list[str] | None
    max_concurrency: int
    active: bool
    created_at: str
    secret_hint: str
    grace_until: str | None  # while the previous secret signs too
    pending: int
    dead: int
    failing_since: str | None
    replaying: bool


def get_webhook(tx: Tx, org_id: int, webhook_id: int) -> WebhookView:
    row = tx.one(f"{_SELECT} AND id = ?", org_id, webhook_id)
    if row is None:
        raise NotFound(f"there is no webhook {webhook_id}")
    return _view(tx, _Row(*row))


def list_webhooks(tx: Tx, org_id: int, query: PageQuery) -> Page[WebhookView]:
    newest = f"{_SELECT} AND id < ? ORDER BY id DESC LIMIT ?"
    rows = [_Row(*row) for row in tx.all(newest, org_id, query.before, query.limit + 1)]
    shown = rows[: fitting(len(row.config) for row in rows)]
    return page_of([_view(tx, row) for row in shown], [row.id for row in rows], query.limit)


def _view(tx: Tx, row: _Row) -> WebhookView:
    settings = unseal_settings(tx, row.config)
    return WebhookView(
        id=row.id,
        url=masked_url(settings.url, secret_path=settings.secret_path),
        events=settings.events,
        format=settings.format,
        description=settings.description,
        has_token=settings.token is not None,
        headers=dict.fromkeys(settings.headers or (), MASK),
        tls=settings.tls,
        agents=settings.agents,
        rules=settings.rules,
        max_concurrency=settings.max_concurrency,
        active=bool(row.active),
        created_at=format_time(row.created_at),
        secret_hint=settings.secret[-8:],
        grace_until=format_time(settings.grace_until) if tx.now < settings.grace_until else None,
        pending=row.pending,
        dead=row.dead,
        failing_since=format_optional_time(row.failing_since),
        replaying=bool(row.replaying),
    )

"""Webhooks as answers show them: health added, credentials masked."""

from typing import Annotated

from msgspec import Meta, Struct

from vigil.db.engine import Row
from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.pages import Page, PageQuery, fitting, page_of
from vigil.times import HOUR, format_optional_time, format_time
from vigil.webhooks.config import Tls, unseal_config
from vigil.webhooks.names import EventName, Format
from vigil.webhooks.tally import STATS_PERIOD
from vigil.webhooks.urls import MASK, masked_url

_SELECT = """
SELECT id, active, config, created_at, pending, dead, failing_since,
    EXISTS (SELECT 1 FROM replays WHERE replays.webhook_id = webhooks.id)
FROM webhooks JOIN webhook_health ON webhook_id = id WHERE org_id = ?
"""
_MOST_PERIODS = 288


class WebhookView(Struct):
    id: int
    url: str
    events: list[EventName]
    format: Format
    description: str | None
    has_token: bool
    headers: dict[str, str]
    tls: Tls | None
    agents: list[str] | None
    max_concurrency: int
    active: bool
    created_at: str
    secret_hint: str
    grace_until: str | None  # while the previous secret signs too
    pending: int
    dead: int
    failing_since: str | None
    replaying: bool


class StatsQuery(Struct, forbid_unknown_fields=True):
    hours: Annotated[int, Meta(ge=1, le=720)] = 24


class Period(Struct):
    start: str
    delivered: int
    failed: int
    mean_duration_ms: float | None


class WebhookStats(Struct):
    period_seconds: int
    periods: list[Period]  # oldest first, empty ones too


def get_webhook(tx: Tx, org_id: int, webhook_id: int) -> WebhookView:
    row = tx.one(f"{_SELECT} AND id = ?", org_id, webhook_id)
    if row is None:
        raise NotFound(f"there is no webhook {webhook_id}")
    return _view(tx, row)


def list_webhooks(tx: Tx, org_id: int, query: PageQuery) -> Page[WebhookView]:
    rows = tx.all(
        f"{_SELECT} AND id < ? ORDER BY id DESC LIMIT ?", org_id, query.before, query.limit + 1
    )
    shown = rows[: fitting(len(row[2]) for row in rows)]
    return page_of([_view(tx, row) for row in shown], [row[0] for row in rows], query.limit)


def webhook_stats(tx: Tx, org_id: int, webhook_id: int, query: StatsQuery) -> WebhookStats:
    get_webhook(tx, org_id, webhook_id)
    span = query.hours * HOUR
    length = STATS_PERIOD * -(-span // (STATS_PERIOD * _MOST_PERIODS))
    last = tx.now // length
    numbers = range(last - span // length + 1, last + 1)
    rows = tx.all(
        "SELECT period_start / ?, sum(delivered), sum(failed), sum(duration_ms) "
        "FROM webhook_stats WHERE webhook_id = ? AND period_start >= ? GROUP BY 1",
        length,
        webhook_id,
        numbers[0] * length,
    )
    sums = {number: tuple(map(int, rest)) for number, *rest in rows}
    periods = []
    for number in numbers:
        delivered, failed, duration = sums.get(number, (0, 0, 0))
        mean = round(duration / (delivered + failed), 1) if delivered or failed else None
        periods.append(Period(format_time(number * length), delivered, failed, mean))
    return WebhookStats(length // 1000, periods)


def _view(tx: Tx, row: Row) -> WebhookView:
    webhook_id, active, sealed, created_at, pending, dead, failing_since, replaying = row
    config = unseal_config(tx, sealed)
    return WebhookView(
        id=webhook_id,
        url=masked_url(config.url, secret_path=config.secret_path),
        events=config.events,
        format=config.format,
        description=config.description,
        has_token=config.token is not None,
        headers=dict.fromkeys(config.headers or (), MASK),
        tls=config.tls,
        agents=config.agents,
        max_concurrency=config.max_concurrency,
        active=bool(active),
        created_at=format_time(created_at),
        secret_hint=config.secret[-8:],
        grace_until=format_time(config.grace_until) if tx.now < config.grace_until else None,
        pending=pending,
        dead=dead,
        failing_since=format_optional_time(failing_since),
        replaying=bool(replaying),
    )

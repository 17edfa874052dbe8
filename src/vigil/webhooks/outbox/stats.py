"""Shows how a webhook's attempts went over time."""

from typing import Annotated

from msgspec import Meta, Struct

from vigil.db.tx import Tx
from vigil.times import HOUR, format_time
from vigil.webhooks.outbox.changes import STATS_PERIOD
from vigil.webhooks.subscriptions.views import get_webhook

_MOST_PERIODS = 288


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

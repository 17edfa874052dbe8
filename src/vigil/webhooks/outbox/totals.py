"""Each webhook's running totals, changed once per commit."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from vigil.db.engine import Bulk, insert_into
from vigil.db.tx import Tx
from vigil.times import HOUR, MINUTE, format_time
from vigil.webhooks.subscriptions.views import get_webhook

STATS_PERIOD = 5 * MINUTE
_MOST_PERIODS = 288

_ADD_HEALTH = Bulk(
    "id bigint, more_pending bigint, more_dead bigint, recovered boolean, failed_at bigint",
    "UPDATE webhook_health SET pending = pending + more_pending, dead = dead + more_dead, "
    "failing_since = CASE WHEN recovered THEN failed_at "
    "ELSE coalesce(failing_since, failed_at) END FROM batch WHERE webhook_id = batch.id",
)
_ADD_STATS = insert_into(
    "webhook_stats",
    "webhook_id bigint, period_start bigint, delivered bigint, failed bigint, duration_ms bigint",
    "ON CONFLICT (webhook_id, period_start) DO UPDATE SET "
    "delivered = webhook_stats.delivered + excluded.delivered, "
    "failed = webhook_stats.failed + excluded.failed, "
    "duration_ms = webhook_stats.duration_ms + excluded.duration_ms",
)


@dataclass(slots=True)
class Totals:
    pending: int = 0
    dead: int = 0
    delivered: int = 0
    failed: int = 0
    duration_ms: int = 0
    failing_since: int | None = None  # the first failure after this commit's last success


class _Tallies(dict[int, Totals]):
    def save(self, tx: Tx) -> None:
        period = tx.now - tx.now % STATS_PERIOD
        for webhook_id, sums in self.items():
            tx.defer(
                _ADD_HEALTH,
                (webhook_id, sums.pending, sums.dead, sums.delivered > 0, sums.failing_since),
            )
            if sums.delivered or sums.failed:
                tx.defer(
                    _ADD_STATS, (webhook_id, period, sums.delivered, sums.failed, sums.duration_ms)
                )


def totals(tx: Tx, webhook_id: int) -> Totals:
    """What this commit adds to the webhook's totals. The org must be locked."""
    tallies = tx.local[_Tallies]
    if webhook_id not in tallies:
        if not tallies:
            tx.before_commit(lambda: tallies.save(tx))
        tallies[webhook_id] = Totals()
    return tallies[webhook_id]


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

"""Each webhook's running totals, changed once per commit."""

from dataclasses import dataclass

from vigil.db.engine import Bulk, insert_into
from vigil.db.tx import Tx
from vigil.times import MINUTE

STATS_PERIOD = 5 * MINUTE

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
class Tally:
    pending: int = 0
    dead: int = 0
    delivered: int = 0
    failed: int = 0
    duration_ms: int = 0
    failing_since: int | None = None  # the first failure after this commit's last success


class _Tallies(dict[int, Tally]):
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


def tally(tx: Tx, webhook_id: int) -> Tally:
    """What this commit adds to the webhook's totals. The org must be locked."""
    tallies = tx.local[_Tallies]
    if webhook_id not in tallies:
        if not tallies:
            tx.before_commit(lambda: tallies.save(tx))
        tallies[webhook_id] = Tally()
    return tallies[webhook_id]

"""What one transaction gathers about deliveries: webhooks' totals, and work for the lanes."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from msgspec import Struct

from vigil.db.engine import Bulk, insert_into
from vigil.db.tx import Tx
from vigil.events.shapes import Event
from vigil.times import MINUTE
from vigil.webhooks.subscriptions.webhook import Webhook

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


class Claim(Struct, gc=False):
    """A delivery that is leased to this node."""

    id: str
    webhook_id: int
    event: Event
    size: int
    attempts: int
    failures: int
    lease: int
    leased_at: float  # on the monotonic clock


class Room(NamedTuple):
    deliveries: int
    size: int


NO_ROOM = Room(0, 0)


class Lanes(Protocol):
    """What a transaction needs to know of this node's dispatcher."""

    lease_ms: int

    def room_for_new(self, webhook: Webhook) -> Room: ...


class Handover(Struct):
    """Tells a lane, after the commit, what was leased to it and whether more is due."""

    webhook: Webhook
    room: int  # how many more claims the lane can take
    room_size: int
    claims: list[Claim] = []
    more_due: bool = False
    drained: bool = False


@dataclass(slots=True)
class Totals:
    pending: int = 0
    dead: int = 0
    delivered: int = 0
    failed: int = 0
    duration_ms: int = 0
    failing_since: int | None = None  # the first failure after this commit's last success


class OutboxChanges:
    def __init__(self, lanes: Lanes | None) -> None:
        self.lease = secrets.randbits(63)
        self.lease_ms = lanes.lease_ms if lanes else 0
        # Each org has its own ids, or the gaps in them would show other orgs' traffic.
        self.delivery_ids: dict[int, Iterator[str]] = {}
        self.totals: defaultdict[int, Totals] = defaultdict(Totals)  # by webhook id
        self._lanes = lanes
        self._handovers: dict[int, Handover] = {}

    def handover(self, tx: Tx, webhook: Webhook) -> Handover:
        if webhook.id not in self._handovers:
            room = self._lanes.room_for_new(webhook) if self._lanes else NO_ROOM
            self._handovers[webhook.id] = Handover(webhook, room.deliveries, room.size)
            tx.notify(self._handovers[webhook.id])
        return self._handovers[webhook.id]

    def save(self, tx: Tx) -> None:
        period = tx.now - tx.now % STATS_PERIOD
        for id_, sums in self.totals.items():
            recovered = sums.delivered > 0
            tx.defer(_ADD_HEALTH, (id_, sums.pending, sums.dead, recovered, sums.failing_since))
            if sums.delivered or sums.failed:
                tx.defer(_ADD_STATS, (id_, period, sums.delivered, sums.failed, sums.duration_ms))


def changes(tx: Tx) -> OutboxChanges:
    """The caller must hold the lock of each org whose webhooks it touches."""
    if tx.outbox is None:
        tx.outbox = OutboxChanges(tx.node.lanes)
        tx.before_commit(partial(tx.outbox.save, tx))
    return tx.outbox

"""Waiting deliveries: adding them, and leasing them to this node's lanes.

A delivery is `pending` exactly while it has a row in `queue`. A lease moves the row's due time
forward and sets a token, which its result must match. All of it runs under the org's lock.
"""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from vigil.db.engine import Bulk, insert_into
from vigil.db.tx import Tx
from vigil.pages import fitting
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.event import Event, delivery_ids
from vigil.webhooks.tally import tally

AT_ONCE = 0
CLAIM_BYTES = 512  # what holding a delivery in memory costs, apart from its data

ADD_DELIVERY = insert_into(
    "deliveries",
    "id uuid, webhook_id bigint, event_id bigint, created_at bigint, event text, status text",
)
_QUEUE_COLUMNS = (
    "id uuid, webhook_id bigint, event_id bigint, size bigint, attempts bigint, failures bigint, "
    "due_at bigint, lease bigint"
)
ENQUEUE = insert_into("queue", _QUEUE_COLUMNS)
REQUEUE = insert_into(
    "queue",
    _QUEUE_COLUMNS,
    "ON CONFLICT (id) DO UPDATE SET attempts = excluded.attempts, failures = excluded.failures, "
    "due_at = excluded.due_at, lease = excluded.lease",
)
DEQUEUE = Bulk("id uuid", "DELETE FROM queue WHERE id IN (SELECT id FROM batch)")
_LEASE = Bulk(
    "id uuid", "UPDATE queue SET due_at = ?, lease = ? WHERE id IN (SELECT id FROM batch)"
)
READ_EVENTS = Bulk(
    "id bigint",
    "SELECT id, name, created_at, data FROM events "
    "WHERE id IN (SELECT id FROM batch) AND org_id = ?",
)


class Claim(Struct, gc=False):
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


class Intake:
    """How a commit asks this node's lanes what they can take. Outside a server, nothing."""

    def __init__(self) -> None:
        self.lease_ms = 0
        self.room: Callable[[Endpoint], Room] = lambda _endpoint: NO_ROOM


@dataclass(slots=True)
class Handover:
    """A notice: deliveries leased to a lane, and whether more are due in the queue."""

    endpoint: Endpoint
    claims: list[Claim] = field(default_factory=list)
    more_due: bool = False
    drained: bool = False
    room: int = 0  # the most claims that it may come to hold
    room_size: int = 0


class DueNow(Struct):
    """A notice for code that makes deliveries due by itself: the lane looks at once."""

    org_id: int
    webhook_id: int


class _Handovers(dict[int, Handover]):
    def __init__(self) -> None:
        self.lease = secrets.randbits(63)
        self.ids: dict[int, Iterator[str]] = {}  # by org, or gaps would tell of others' traffic

    def of(self, tx: Tx, endpoint: Endpoint) -> Handover:
        if endpoint.id not in self:
            handover = self[endpoint.id] = Handover(endpoint)
            handover.room, handover.room_size = tx.shared[Intake].room(endpoint)
            tx.notify(handover)
        return self[endpoint.id]


def enqueue(tx: Tx, event: Event, endpoints: list[Endpoint]) -> None:
    """Makes the event's deliveries. Those that their lane can take now are leased as they are
    made, so that sending needs no second trip to the database."""
    if not endpoints:
        return
    handovers, intake, org_id = tx.local[_Handovers], tx.shared[Intake], endpoints[0].org_id
    ids = handovers.ids.get(org_id) or handovers.ids.setdefault(org_id, delivery_ids(tx.now))
    size = len(event.data) + CLAIM_BYTES
    for endpoint in endpoints:
        handover = handovers.of(tx, endpoint)
        delivery_id = next(ids)
        due_at, lease = AT_ONCE, None
        if len(handover.claims) < handover.room and handover.room_size > 0:
            due_at, lease = tx.now + intake.lease_ms, handovers.lease
            handover.room_size -= size
            handover.claims.append(
                Claim(delivery_id, endpoint.id, event, size, 0, 0, lease, tx.began)
            )
        else:
            handover.more_due = True
        tx.defer(ADD_DELIVERY, (delivery_id, endpoint.id, event.id, tx.now, event.name, "pending"))
        tx.defer(ENQUEUE, (delivery_id, endpoint.id, event.id, size, 0, 0, due_at, lease))
        tally(tx, endpoint.id).pending += 1
    tx.load += len(endpoints)


def claim_due(tx: Tx, endpoint: Endpoint, room: Room) -> None:
    """Leases what has been due the longest."""
    due = tx.all(
        "SELECT id, event_id, size, attempts, failures FROM queue "
        "WHERE webhook_id = ? AND due_at <= ? ORDER BY due_at, event_id LIMIT ?",
        endpoint.id,
        tx.now,
        room.deliveries,
    )
    taken = due[: fitting((row[2] for row in due), room.size)]
    lease = secrets.randbits(63)
    tx.bulk(_LEASE, [row[:1] for row in taken], tx.now + tx.shared[Intake].lease_ms, lease)
    rows = tx.bulk(READ_EVENTS, [row[1:2] for row in taken], endpoint.org_id)
    events = {row[0]: Event(*row) for row in rows}
    claims = [
        Claim(delivery_id, endpoint.id, events[event_id], size, attempts, failures, lease, tx.began)
        for delivery_id, event_id, size, attempts, failures in taken
    ]
    tx.load += len(claims) + 10
    handover = tx.local[_Handovers].of(tx, endpoint)
    handover.claims += claims
    handover.drained = len(taken) == len(due) < room.deliveries
    handover.more_due = not handover.drained
    if handover.drained:  # so that events later in this commit do not put the lane behind again
        handover.room = room.deliveries
        handover.room_size = room.size - sum(claim.size for claim in claims)


def due_webhooks(tx: Tx) -> list[tuple[int, int]]:
    """(org id, webhook id) of each active webhook with something due."""
    return tx.all(
        "SELECT org_id, id FROM webhook_health JOIN webhooks ON id = webhook_id "
        "WHERE pending > 0 AND active "
        "AND (SELECT min(due_at) FROM queue WHERE queue.webhook_id = webhooks.id) <= ?",
        tx.now,
    )


def clear_leases(tx: Tx) -> None:
    """Only for a server that knows itself to be the only one."""
    tx.run("UPDATE queue SET lease = NULL, due_at = ? WHERE lease IS NOT NULL", AT_ONCE)

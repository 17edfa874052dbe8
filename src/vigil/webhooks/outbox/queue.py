"""Adds waiting deliveries to the queue, and leases them to this node's lanes.

A delivery is `pending` exactly while it has a row in `queue`. A lease moves the row's due time
forward and sets a token, which the attempt must match. All of it runs under the org's lock.
"""

import logging
from collections.abc import Iterable
from itertools import starmap

from msgspec import Struct

from vigil.db.engine import Bulk, Row, insert_into
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.events.names import AWAITING_EVENTS, ENDING_EVENTS, URGENT_EVENTS
from vigil.events.shapes import Event
from vigil.pages import fitting
from vigil.webhooks.outbox.changes import Claim, Room, changes
from vigil.webhooks.outbox.ended_holds import HOLD_ENDED, ended, hold_keys
from vigil.webhooks.outbox.lifecycle import DeliveryStatus, delivery_ids
from vigil.webhooks.subscriptions.webhook import Webhook

log = logging.getLogger("vigil.webhooks")

# These two due times have always come, whatever the clock says.
AT_ONCE = 0  # The backlog has this one, and goes in the order of its events.
OVERDUE = 1  # This one goes with the retries, ahead of the backlog.
CLAIM_BYTES = 512  # A claim takes this much memory, apart from its event's data.
EVENT_MISSING = "internal: its event is missing from the database, so it cannot be sent"

_ENDING_WAIT_MS = 250

ADD_DELIVERY = insert_into(
    "deliveries",
    "id uuid, webhook_id bigint, event_id bigint, created_at bigint, event text, status text",
)
_QUEUE_COLUMNS = (
    "id uuid, webhook_id bigint, event_id bigint, size bigint, attempts bigint, failures bigint, "
    "due_at bigint, lease bigint, urgent boolean"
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
_DROP = Bulk(
    "id uuid",
    "UPDATE deliveries SET status = ?, dropped_because = ? WHERE id IN (SELECT id FROM batch)",
)


class _Due(Struct, order=True, gc=False):
    rank: int
    due_at: int
    event_id: int
    id: str
    size: int
    attempts: int
    failures: int


# This reads three short index ranges, however long the backlog is. An urgent delivery is in two.
# Here and below, `webhook_id + 0` picks the index `queue_urgent`, which is on that expression.
_DUE = " UNION ALL ".join(
    f"SELECT * FROM (SELECT {columns_of(_Due, rank=str(rank))} FROM queue "
    f"WHERE {condition} ORDER BY due_at, event_id LIMIT ?) part"
    for rank, condition in enumerate(
        [
            "webhook_id + 0 = ? AND urgent AND due_at <= ?",
            f"webhook_id = ? AND due_at BETWEEN {OVERDUE} AND ?",
            "webhook_id = ? AND due_at = ?",
        ]
    )
)
_OVERTAKEN = Bulk(
    "id bigint, by_retries boolean",
    "SELECT id FROM batch WHERE "
    "(SELECT min(due_at) FROM queue WHERE webhook_id + 0 = batch.id AND urgent) <= ? "
    "OR by_retries AND "
    f"(SELECT min(due_at) FROM queue WHERE webhook_id = batch.id AND due_at >= {OVERDUE}) <= ?",
)
_READ_EVENTS = Bulk(
    "id bigint",
    f"SELECT {columns_of(Event)} FROM events WHERE id IN (SELECT id FROM batch) AND org_id = ?",
)


def enqueue(tx: Tx, event: Event, webhooks: list[Webhook]) -> None:
    """Makes the event's deliveries. Those that their lane can take now are leased as they are
    made, so that sending needs no second trip to the database."""
    if not webhooks:
        return
    outbox = changes(tx)
    ids = outbox.delivery_ids.setdefault(webhooks[0].org_id, delivery_ids(tx.now))
    size, urgent = len(event.data) + CLAIM_BYTES, event.name in URGENT_EVENTS
    for webhook in webhooks:
        handover, delivery_id = outbox.handover(tx, webhook), next(ids)
        due_at, lease = AT_ONCE, None
        # The end of a hold is claimed from the queue, where it can wait for the hold itself.
        must_wait = webhook.format.opens_incidents and event.name in ENDING_EVENTS
        if len(handover.claims) < handover.room and handover.room_size > 0 and not must_wait:
            due_at, lease = tx.now + outbox.lease_ms, outbox.lease
            handover.room_size -= size
            claim = Claim(delivery_id, webhook.id, event, size, 0, 0, lease, tx.began)
            handover.claims.append(claim)
        else:
            handover.more_due = True
        tx.defer(ADD_DELIVERY, (delivery_id, webhook.id, event.id, tx.now, event.name, "pending"))
        tx.defer(ENQUEUE, (delivery_id, webhook.id, event.id, size, 0, 0, due_at, lease, urgent))
        outbox.totals[webhook.id].pending += 1
    tx.load += len(webhooks)


def claim_due(tx: Tx, webhook: Webhook, room: Room) -> None:
    """Leases urgent events first, then retries by their time, then the backlog."""
    most = room.deliveries
    bounds = [each for time in (tx.now, tx.now, AT_ONCE) for each in (webhook.id, time, most)]
    ranked = {row.id: row for row in sorted(starmap(_Due, tx.all(_DUE, *bounds)))}
    due = list(ranked.values())[:most]
    taken = due[: fitting((row.size for row in due), room.size)]
    events = read_events(tx, webhook.org_id, [row.event_id for row in taken])
    lease, claims, orphans = changes(tx).lease, [], []
    for row in taken:
        if event := events.get(row.event_id):
            counts = (row.size, row.attempts, row.failures)
            claims.append(Claim(row.id, webhook.id, event, *counts, lease, tx.began))
        else:
            orphans.append(row.id)
    if orphans:
        _drop_orphans(tx, webhook, orphans)
    if webhook.format.read_by_people:
        claims = _without_ended_holds(tx, webhook, claims)
    if webhook.format.opens_incidents:
        claims = _without_early_endings(tx, webhook, claims)
    tx.bulk(_LEASE, [(claim.id,) for claim in claims], tx.now + changes(tx).lease_ms, lease)
    tx.load += len(taken) + 10
    handover = changes(tx).handover(tx, webhook)
    handover.claims += claims
    handover.drained = len(taken) == len(due) < room.deliveries
    handover.more_due = not handover.drained
    if handover.drained:  # Later events in this commit must not put the lane behind again.
        handover.room = room.deliveries
        handover.room_size = room.size - sum(claim.size for claim in claims)


def drop(tx: Tx, ids: list[str], status: DeliveryStatus, why: str | None) -> None:
    """Gives deliveries up, with a reason that their `last_error` shows."""
    rows = [(delivery_id,) for delivery_id in ids]
    tx.bulk(DEQUEUE, rows)
    tx.bulk(_DROP, rows, status, why)


def read_events(tx: Tx, org_id: int, event_ids: Iterable[int]) -> dict[int, Event]:
    rows = tx.bulk(_READ_EVENTS, [(event_id,) for event_id in event_ids], org_id)
    return {event.id: event for event in starmap(Event, rows)}


def _drop_orphans(tx: Tx, webhook: Webhook, orphans: list[str]) -> None:
    drop(tx, orphans, "dead", EVENT_MISSING)
    changes(tx).totals[webhook.id].pending -= len(orphans)
    fields = {
        "org": webhook.org,
        "webhook_id": webhook.id,
        "delivery_id": orphans[0],
        "failures": len(orphans),
        "error": EVENT_MISSING,
    }
    log.error("delivery failed", extra={"fields": fields})


def _without_ended_holds(tx: Tx, webhook: Webhook, claims: list[Claim]) -> list[Claim]:
    over = ended(tx, webhook.org_id, (claim.event for claim in claims))
    drop(tx, [claim.id for claim in claims if claim.event.id in over], "cancelled", HOLD_ENDED)
    changes(tx).totals[webhook.id].pending -= len(over)
    return [claim for claim in claims if claim.event.id not in over]


def _without_early_endings(tx: Tx, webhook: Webhook, claims: list[Claim]) -> list[Claim]:
    """Puts off the end of a hold while any node is sending the hold. If the end came first,
    nothing would be left to close the incident."""
    endings = hold_keys((claim.event for claim in claims), ENDING_EVENTS)
    if not endings:
        return claims
    # This looks two leases ahead, since another node's may be longer.
    leased = tx.all(
        "SELECT event_id FROM queue "
        "WHERE webhook_id = ? AND due_at > ? AND due_at <= ? AND lease IS NOT NULL",
        webhook.id,
        tx.now,
        tx.now + 2 * changes(tx).lease_ms,
    )
    in_flight = read_events(tx, webhook.org_id, [event_id for (event_id,) in leased])
    opening = set(hold_keys(in_flight.values(), AWAITING_EVENTS).values())
    early = {claim.id for claim in claims if endings.get(claim.event.id) in opening}
    tx.bulk(_LEASE, [(delivery_id,) for delivery_id in early], tx.now + _ENDING_WAIT_MS, None)
    return [claim for claim in claims if claim.id not in early]


def due_webhooks(tx: Tx) -> list[tuple[int, int]]:
    """Returns the org's id and the webhook's id for each active webhook with something due."""
    return tx.all(
        "SELECT org_id, id FROM webhook_health JOIN webhooks ON id = webhook_id "
        "WHERE pending > 0 AND active "
        "AND (SELECT min(due_at) FROM queue WHERE queue.webhook_id = webhooks.id) <= ?",
        tx.now,
    )


def overtaken(tx: Tx, lanes: list[Row]) -> list[Row]:
    """Takes (webhook id, whether retries count), and returns the ids with pressing work due."""
    return tx.bulk(_OVERTAKEN, lanes, tx.now, tx.now)


def clear_leases(tx: Tx) -> None:
    """This is safe only while no other server can be sending."""
    tx.run(
        "UPDATE queue SET lease = NULL, "
        f"due_at = CASE WHEN failures > 0 THEN {OVERDUE} ELSE {AT_ONCE} END WHERE lease IS NOT NULL"
    )

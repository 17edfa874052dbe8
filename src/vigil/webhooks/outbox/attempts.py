"""Records attempts, and schedules the next one after a failure."""

from collections.abc import Sequence

from vigil.db.engine import Bulk, insert_into
from vigil.db.tx import Tx
from vigil.events.names import URGENT_EVENTS
from vigil.webhooks.outbox.changes import Claim, changes
from vigil.webhooks.outbox.lifecycle import DeliveryStatus, next_attempt_at
from vigil.webhooks.outbox.queue import AT_ONCE, DEQUEUE, OVERDUE, REQUEUE
from vigil.webhooks.transport.attempt import Attempt

REPLY_PURPOSE = b"reply"

_LOST_LEASES = Bulk(
    "id uuid, lease bigint",
    "SELECT id, lease FROM batch "
    "WHERE lease IS DISTINCT FROM (SELECT lease FROM queue WHERE queue.id = batch.id)",
)
_UNCLAIMED = Bulk(
    "id uuid",
    "SELECT deliveries.id, deliveries.attempts, failures "
    "FROM deliveries LEFT JOIN queue ON queue.id = deliveries.id "
    "WHERE deliveries.id IN (SELECT id FROM batch) AND lease IS NULL "
    "AND status IN ('cancelled', 'pending')",
)
_ADD_ATTEMPT = insert_into(
    "attempts",
    "delivery_id uuid, number bigint, started_at bigint, duration_ms bigint, status_code bigint, "
    "error bytea, reply bytea",
    "ON CONFLICT DO NOTHING",
)
_SET_STATUS = Bulk(
    "id uuid, status text, attempts bigint, delivered_at bigint",
    "UPDATE deliveries SET status = batch.status, attempts = batch.attempts, "
    "delivered_at = coalesce(batch.delivered_at, deliveries.delivered_at), dropped_because = NULL "
    "FROM batch WHERE deliveries.id = batch.id",
)


# A lane returns a claim with its attempt, or with None if it was not sent.
Returned = tuple[Claim, Attempt | None]


def record_returned(tx: Tx, returned: list[Returned], schedule: Sequence[int]) -> None:
    """Records the attempts and ends the leases. Recording the same claim twice is harmless."""
    lost = set(tx.bulk(_LOST_LEASES, [(claim.id, claim.lease) for claim, _ in returned]))
    tx.load += len(returned)
    late, ended = [], []
    for claim, attempt in returned:
        if (claim.id, claim.lease) in lost:
            if attempt:
                late.append((claim, attempt))
        elif attempt is None:
            due_at = OVERDUE if claim.failures else AT_ONCE
            _requeue(tx, claim, claim.attempts, claim.failures, due_at)
        elif _record_pending(tx, claim, attempt, claim.failures, schedule):
            ended.append(claim.id)
    for delivery_id in ended:  # Mixed with the retries above, these could not share a statement.
        tx.defer(DEQUEUE, (delivery_id,))
    _record_late(tx, late, schedule)


def _record_pending(
    tx: Tx, claim: Claim, attempt: Attempt, earlier_failures: int, schedule: Sequence[int]
) -> bool:
    """Returns true if the delivery has ended. The caller must then take it out of the queue."""
    attempts, failures = claim.attempts + 1, earlier_failures + 1
    due_at = None
    if attempt.error is not None:
        due_at = next_attempt_at(schedule, failures, _ended_at(tx, attempt))
    if_failed: DeliveryStatus = "dead" if due_at is None else "pending"
    record_attempt(tx, claim.webhook_id, claim.id, attempts, attempt, if_failed)
    if due_at is None:
        sums = changes(tx).totals[claim.webhook_id]
        sums.pending -= 1
        sums.dead += attempt.error is not None
    else:
        _requeue(tx, claim, attempts, failures, due_at)
    return due_at is None


def _record_late(tx: Tx, late: list[tuple[Claim, Attempt]], schedule: Sequence[int]) -> None:
    """An attempt whose lease is gone, as when its webhook was deactivated meanwhile, still counts
    unless the delivery has been claimed or attempted since."""
    unclaimed = {
        (delivery_id, attempts): failures
        for delivery_id, attempts, failures in tx.bulk(_UNCLAIMED, [(c.id,) for c, _ in late])
    }
    for claim, attempt in late:
        if (claim.id, claim.attempts) not in unclaimed:
            continue
        failures = unclaimed.pop((claim.id, claim.attempts))
        if failures is None:  # It has left the queue.
            record_attempt(tx, claim.webhook_id, claim.id, claim.attempts + 1, attempt, "cancelled")
        elif _record_pending(tx, claim, attempt, failures, schedule):
            tx.defer(DEQUEUE, (claim.id,))


def record_attempt(
    tx: Tx,
    webhook_id: int,
    delivery_id: str,
    number: int,
    attempt: Attempt,
    if_failed: DeliveryStatus,
) -> None:
    ended_at = _ended_at(tx, attempt)
    duration = round((attempt.ended - attempt.started) * 1000)
    sums = changes(tx).totals[webhook_id]
    sums.duration_ms += duration
    status: DeliveryStatus
    if attempt.error is None:
        status, error, delivered_at = "delivered", None, ended_at
        sums.delivered += 1
        sums.failing_since = None
    else:
        status, error, delivered_at = if_failed, attempt.error.encode(), None
        sums.failed += 1
        sums.failing_since = sums.failing_since or ended_at
    reply = tx.sealer.seal(attempt.reply, REPLY_PURPOSE) if attempt.reply else None
    tx.defer(
        _ADD_ATTEMPT,
        (delivery_id, number, ended_at - duration, duration, attempt.status_code, error, reply),
    )
    tx.defer(_SET_STATUS, (delivery_id, status, number, delivered_at))


def _ended_at(tx: Tx, attempt: Attempt) -> int:
    """Converts the attempt's end to the database's clock."""
    return tx.now - round((tx.began - attempt.ended) * 1000)


def _requeue(tx: Tx, claim: Claim, attempts: int, failures: int, due_at: int) -> None:
    identity = (claim.id, claim.webhook_id, claim.event.id)
    urgent = claim.event.name in URGENT_EVENTS
    tx.defer(REQUEUE, (*identity, claim.size, attempts, failures, due_at, None, urgent))

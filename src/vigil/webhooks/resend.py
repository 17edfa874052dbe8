"""Puts deliveries back in the queue, due now and with a fresh schedule."""

from typing import NamedTuple

from vigil.db.engine import Bulk
from vigil.db.tx import Tx
from vigil.errors import Conflict
from vigil.orgs.keys import Key, lock_as
from vigil.webhooks.deliveries import DeliveryView, find_delivery
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.names import Status
from vigil.webhooks.queue import AT_ONCE, CLAIM_BYTES, REQUEUE, DueNow
from vigil.webhooks.registry import active_endpoint
from vigil.webhooks.tally import tally

_REOPEN = Bulk(
    "id uuid", "UPDATE deliveries SET status = 'pending' WHERE id IN (SELECT id FROM batch)"
)
# As an ordered range, so that no planner takes the index that starts with the webhook.
_AT_OR_AFTER = Bulk(
    "event_id bigint, webhook_id bigint",
    "SELECT (SELECT id FROM deliveries d "
    "WHERE (d.event_id, d.webhook_id) >= (batch.event_id, batch.webhook_id) "
    "ORDER BY d.event_id, d.webhook_id LIMIT 1) FROM batch",
)
_STANDING = Bulk(
    "id uuid",
    "SELECT event_id, id, status, attempts, delivered_at IS NOT NULL, "
    "(SELECT lease IS NOT NULL AND due_at > ? FROM queue WHERE queue.id = deliveries.id) "
    "FROM deliveries WHERE id IN (SELECT id FROM batch) AND webhook_id + 0 = ?",
)


class Standing(NamedTuple):
    event_id: int
    id: str
    status: Status
    attempts: int
    received: bool
    in_flight: bool


def standings(tx: Tx, webhook_id: int, event_ids: list[int]) -> dict[int, Standing]:
    """The webhook's deliveries of these events, and perhaps of later ones, by event."""
    nearest = tx.bulk(_AT_OR_AFTER, [(event_id, webhook_id) for event_id in event_ids])
    rows = tx.bulk(_STANDING, [row for row in nearest if row[0]], tx.now, webhook_id)
    return {row[0]: Standing(*row) for row in rows}


def resend(tx: Tx, endpoint: Endpoint, delivery: Standing, data_size: int) -> None:
    """The caller notifies `DueNow`."""
    if delivery.status != "pending":
        tx.defer(_REOPEN, (delivery.id,))
        sums = tally(tx, endpoint.id)
        sums.pending += 1
        sums.dead -= delivery.status == "dead"
    identity = (delivery.id, endpoint.id, delivery.event_id)
    tx.defer(REQUEUE, (*identity, data_size + CLAIM_BYTES, delivery.attempts, 0, AT_ONCE, None))


def retry_delivery(tx: Tx, key: Key, delivery_id: str) -> DeliveryView:
    head = lock_as(tx, key)
    view = find_delivery(tx, key.org_id, delivery_id)
    endpoint = active_endpoint(head, view.webhook_id)
    if view.event == "ping":
        raise Conflict(f"a ping is never retried; POST /webhooks/{endpoint.id}/test sends another")
    delivery = standings(tx, endpoint.id, [view.event_id])[view.event_id]
    if delivery.in_flight:
        raise Conflict("this delivery is in flight; wait for its result")
    size = tx.value(
        "SELECT length(data) FROM events WHERE org_id = ? AND id = ?", key.org_id, view.event_id
    )
    resend(tx, endpoint, delivery, size)
    tx.notify(DueNow(key.org_id, endpoint.id))
    return find_delivery(tx, key.org_id, delivery_id)

"""Cancels an inactive webhook's backlog, a chunk per commit."""

from vigil.db.engine import Bulk
from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.webhooks.queue import DEQUEUE
from vigil.webhooks.tally import tally

_CHUNK = 1000
_CANCEL = Bulk(
    "id uuid", "UPDATE deliveries SET status = 'cancelled' WHERE id IN (SELECT id FROM batch)"
)


def cancel_waiting(tx: Tx, org_id: int, webhook_id: int) -> int:
    lock(tx, org_id)
    inactive = "SELECT 1 FROM webhooks WHERE org_id = ? AND id = ? AND NOT active"
    if not tx.one(inactive, org_id, webhook_id):
        return 0
    ids = tx.all("SELECT id FROM queue WHERE webhook_id = ? LIMIT ?", webhook_id, _CHUNK)
    tx.bulk(DEQUEUE, ids)
    tx.bulk(_CANCEL, ids)
    tally(tx, webhook_id).pending -= len(ids)
    return len(ids)


def unfinished_cancellations(tx: Tx) -> list[tuple[int, int]]:
    """(org id, webhook id) pairs."""
    return tx.all(
        "SELECT org_id, id FROM webhook_health JOIN webhooks ON id = webhook_id "
        "WHERE pending > 0 AND NOT active"
    )

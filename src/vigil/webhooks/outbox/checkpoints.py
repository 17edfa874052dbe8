"""Emits the hourly `ledger.checkpoint` event, for orgs that have a subscriber.

The checkpoint is signed in a read, so it covers committed state only. The write then looks again
under the org's lock, so one node sends it.
"""

from typing import Any

from vigil.db.tx import Tx
from vigil.events.names import EventName
from vigil.ledger import checkpoint
from vigil.ledger.reading import ledger_key, signed_checkpoint
from vigil.ledger.store import lock
from vigil.times import HOUR
from vigil.webhooks.outbox.event_log import emit
from vigil.webhooks.subscriptions.webhook import ActiveWebhooks

_EVENT: EventName = "ledger.checkpoint"


def due_checkpoints(tx: Tx) -> list[tuple[int]]:
    """Returns the id of each org whose checkpoint is due."""
    return [
        (org_id,)
        for org_id, version in tx.all("SELECT org_id, config_version FROM heads")
        if tx.cached(ActiveWebhooks, org_id, version).matching(_EVENT, None) and _is_due(tx, org_id)
    ]


def send_checkpoint(tx: Tx, org_id: int, data: dict[str, Any]) -> None:
    head = lock(tx, org_id)
    if _is_due(tx, org_id):
        emit(head, _EVENT, data, _EVENT, {})


def _is_due(tx: Tx, org_id: int) -> bool:
    last = tx.value(
        "SELECT created_at FROM events WHERE name = ? AND org_id = ? ORDER BY id DESC LIMIT 1",
        _EVENT,
        org_id,
    )
    # A time far in the future counts too, or a clock that was once ahead would stop checkpoints.
    return last is None or abs(tx.now - last) >= HOUR


def checkpoint_data(tx: Tx, org_id: int) -> dict[str, Any]:
    note = signed_checkpoint(tx, org_id)
    return {
        "checkpoint": note,
        "size": checkpoint.parse(note).size,
        "key": ledger_key(tx, org_id).key,
    }

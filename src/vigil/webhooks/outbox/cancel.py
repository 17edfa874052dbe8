"""Cancels an inactive webhook's backlog, a chunk per commit."""

from collections.abc import Sequence

from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.orgs.keys import Key
from vigil.webhooks.addresses import Network
from vigil.webhooks.outbox.changes import changes
from vigil.webhooks.outbox.queue import drop
from vigil.webhooks.subscriptions.registry import WebhookChange, change_webhook
from vigil.webhooks.subscriptions.views import WebhookView

_CHUNK = 1000


def change_and_cancel(
    tx: Tx, key: Key, webhook_id: int, change: WebhookChange, allowed: Sequence[Network]
) -> WebhookView:
    """Changes a webhook. If that leaves it inactive, the same commit starts on its backlog."""
    view = change_webhook(tx, key, webhook_id, change, allowed)
    if not view.active:
        tx.run("DELETE FROM replays WHERE webhook_id = ?", webhook_id)
        view.replaying = False
        view.pending -= cancel_waiting(tx, key.org_id, webhook_id)
    return view


def cancel_waiting(tx: Tx, org_id: int, webhook_id: int) -> int:
    lock(tx, org_id)
    inactive = "SELECT 1 FROM webhooks WHERE org_id = ? AND id = ? AND NOT active"
    if not tx.one(inactive, org_id, webhook_id):
        return 0
    ids = tx.all("SELECT id FROM queue WHERE webhook_id = ? LIMIT ?", webhook_id, _CHUNK)
    drop(tx, [delivery_id for (delivery_id,) in ids], "cancelled", None)
    changes(tx).totals[webhook_id].pending -= len(ids)
    return len(ids)


def unfinished_cancellations(tx: Tx) -> list[tuple[int, int]]:
    """Returns (org id, webhook id) pairs."""
    return tx.all(
        "SELECT org_id, id FROM webhook_health JOIN webhooks ON id = webhook_id "
        "WHERE pending > 0 AND NOT active"
    )

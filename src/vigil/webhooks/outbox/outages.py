"""When a webhook has had only failures for a while, tells the others, once for each outage."""

from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.times import MINUTE, format_time
from vigil.webhooks.outbox.event_log import emit
from vigil.webhooks.outbox.queue import AT_ONCE
from vigil.webhooks.subscriptions.urls import receiver_of
from vigil.webhooks.subscriptions.webhook import ActiveWebhooks

_PATIENCE = 5 * MINUTE
_UNREPORTED = (
    "FROM webhook_health JOIN webhooks ON id = webhook_id "
    "WHERE failing_since <= ? AND active AND reported_outage IS DISTINCT FROM failing_since"
)
_LAST_ERROR = """
SELECT error FROM queue JOIN attempts ON delivery_id = queue.id AND number = queue.attempts
WHERE webhook_id = ? AND due_at > ? ORDER BY due_at DESC LIMIT 1
"""


def unreported_outages(tx: Tx) -> list[tuple[int, int]]:
    """Returns (org id, webhook id) pairs."""
    return tx.all(f"SELECT org_id, id {_UNREPORTED}", tx.now - _PATIENCE)


def report_outage(tx: Tx, org_id: int, webhook_id: int) -> None:
    head = lock(tx, org_id)
    outage = tx.one(
        f"SELECT failing_since, pending {_UNREPORTED} AND id = ?", tx.now - _PATIENCE, webhook_id
    )
    if outage is None:
        return
    failing_since, pending = outage
    tx.run("UPDATE webhooks SET reported_outage = ? WHERE id = ?", failing_since, webhook_id)
    subscriptions = head.cached(ActiveWebhooks)
    failing = subscriptions.by_id[webhook_id]
    error = tx.value(_LAST_ERROR, webhook_id, AT_ONCE)
    data = {
        "webhook_id": webhook_id,
        "receiver": receiver_of(failing.settings.url),
        "failing_since": format_time(failing_since),
        "pending": pending,
        "last_error": error and error.decode(),
    }
    others = [
        other for other in subscriptions.matching("webhook.failing", None) if other != failing
    ]
    emit(head, "webhook.failing", data, "webhook.failing", {}, webhooks=others)

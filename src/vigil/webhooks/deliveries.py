"""Lists a webhook's deliveries."""

from itertools import product

from msgspec import Struct

from vigil.db.engine import Row
from vigil.db.tx import Tx
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time
from vigil.webhooks.names import EVENT_NAMES, STATUSES, EventName, Status
from vigil.webhooks.queue import AT_ONCE
from vigil.webhooks.registry import get_webhook

_SELECT = """
SELECT d.id, event, d.event_id, status, d.attempts, due_at, lease, status_code, error, created_at,
    delivered_at
FROM deliveries d LEFT JOIN queue ON queue.id = d.id
    LEFT JOIN attempts ON delivery_id = d.id AND number = d.attempts
"""


class DeliveryQuery(PageQuery):
    status: Status | None = None
    event: EventName | None = None


class DeliveryView(Struct):
    id: str
    event: EventName
    event_id: int
    status: Status
    attempts: int
    next_attempt_at: str | None
    last_status_code: int | None
    last_error: str | None
    created_at: str
    delivered_at: str | None


def list_deliveries(
    tx: Tx, org_id: int, webhook_id: int, query: DeliveryQuery
) -> Page[DeliveryView]:
    get_webhook(tx, org_id, webhook_id)
    statuses = [query.status] if query.status else STATUSES
    names = [query.event] if query.event else EVENT_NAMES
    ranges = [
        (webhook_id, status, name, query.before, query.limit + 1)
        for status, name in product(statuses, names)
    ]
    one_range = (
        "SELECT * FROM (SELECT event_id FROM deliveries WHERE webhook_id = ? AND status = ? "
        "AND event = ? AND event_id < ? ORDER BY event_id DESC LIMIT ?) newest"
    )
    rows = tx.all(
        f"{_SELECT} WHERE d.event_id IN ({' UNION ALL '.join([one_range] * len(ranges))} "
        "ORDER BY event_id DESC LIMIT ?) AND d.webhook_id + 0 = ? ORDER BY d.event_id DESC",
        *(param for params in ranges for param in params),
        query.limit + 1,
        webhook_id,
    )
    return page_of([_view(tx, row) for row in rows], [row[2] for row in rows], query.limit)


def _view(tx: Tx, row: Row) -> DeliveryView:
    id_, event, event_id, status, attempts, due_at, lease, code, error, created_at, done_at = row
    if lease is not None or due_at == AT_ONCE:
        due_at = tx.now
    return DeliveryView(
        id=id_,
        event=event,
        event_id=event_id,
        status=status,
        attempts=attempts,
        next_attempt_at=format_optional_time(due_at),
        last_status_code=code,
        last_error=error and error.decode(),
        created_at=format_time(created_at),
        delivered_at=format_optional_time(done_at),
    )

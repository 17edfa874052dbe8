"""Shows deliveries, and what became of each attempt."""

from itertools import product, starmap
from typing import Annotated, Any
from uuid import UUID

from msgspec import Raw, Struct
from msgspec.structs import asdict

from vigil.db.engine import Row
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.events.names import EVENT_NAMES, EventName
from vigil.orgs.keys import Key
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time
from vigil.webhooks.outbox.attempts import REPLY_PURPOSE
from vigil.webhooks.outbox.lifecycle import STATUSES, DeliveryStatus
from vigil.webhooks.outbox.queue import OVERDUE, read_events
from vigil.webhooks.subscriptions.views import get_webhook

_LONGEST_HISTORY = 1000


class DeliveryQuery(PageQuery):
    status: DeliveryStatus | None = None
    event: EventName | None = None


class DeliveryView(Struct):
    id: str
    webhook_id: int
    event: EventName
    event_id: int
    status: DeliveryStatus
    attempts: int
    next_attempt_at: str | None
    last_status_code: int | None
    last_error: str | None
    created_at: str
    delivered_at: str | None


class AttemptView(Struct):
    number: int
    started_at: str
    duration_ms: int
    status_code: int | None
    error: str | None
    reply: str | None  # its first KiB; null without the scope `admin`


class DeliveryDetail(DeliveryView):
    envelope: Annotated[Raw, dict[str, Any] | None]  # null if its event is missing
    history: list[AttemptView]  # oldest first


_COLUMNS = columns_of(
    DeliveryView,
    id="d.id",
    webhook_id="d.webhook_id",
    event_id="d.event_id",
    attempts="d.attempts",
    next_attempt_at=f"CASE WHEN lease IS NOT NULL OR due_at <= {OVERDUE} THEN ? ELSE due_at END",
    last_status_code="status_code",
    last_error="error",
)
_SELECT = f"""
SELECT dropped_because, {_COLUMNS} FROM deliveries d LEFT JOIN queue ON queue.id = d.id
    LEFT JOIN attempts ON delivery_id = d.id AND number = d.attempts
"""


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
        "SELECT * FROM (SELECT id, event_id FROM deliveries WHERE webhook_id = ? AND status = ? "
        "AND event = ? AND event_id < ? ORDER BY event_id DESC LIMIT ?) newest"
    )
    rows = tx.all(
        f"{_SELECT} WHERE d.id IN (SELECT id FROM ({' UNION ALL '.join([one_range] * len(ranges))} "
        "ORDER BY event_id DESC LIMIT ?) page) ORDER BY d.event_id DESC",
        tx.now,
        *(param for params in ranges for param in params),
        query.limit + 1,
    )
    views = list(starmap(_view, rows))
    return page_of(views, [view.event_id for view in views], query.limit)


def find_delivery(tx: Tx, org_id: int, delivery_id: str) -> DeliveryView:
    missing = NotFound(f"there is no delivery {delivery_id[:100]!r}")
    try:
        spelled_out = str(UUID(delivery_id))
    except ValueError:
        raise missing from None
    row = tx.one(
        f"{_SELECT} WHERE d.id = ? AND (SELECT org_id FROM webhooks WHERE id = d.webhook_id) = ?",
        *(tx.now, spelled_out, org_id),
    )
    if row is None:
        raise missing
    return _view(*row)


def get_delivery(tx: Tx, key: Key, delivery_id: str) -> DeliveryDetail:
    view = find_delivery(tx, key.org_id, delivery_id)
    event = read_events(tx, key.org_id, [view.event_id]).get(view.event_id)
    attempts = tx.all(
        "SELECT number, started_at, duration_ms, status_code, error, reply FROM attempts "
        "WHERE delivery_id = ? AND number > ? ORDER BY number",
        view.id,
        view.attempts - _LONGEST_HISTORY,
    )
    return DeliveryDetail(
        **asdict(view),
        envelope=Raw(event.envelope(view.id, key.org) if event else b"null"),
        history=[_attempt_view(tx, key, row) for row in attempts],
    )


def _attempt_view(tx: Tx, key: Key, row: Row) -> AttemptView:
    number, started_at, duration, code, error, sealed = row
    reply = None
    if "admin" in key.effective_scopes and code is not None:
        reply = tx.sealer.unseal(sealed, REPLY_PURPOSE).decode(errors="replace") if sealed else ""
    return AttemptView(
        number, format_time(started_at), duration, code, error and error.decode(), reply
    )


def _view(dropped_because: str | None, *columns: Any) -> DeliveryView:
    view = DeliveryView(*columns)
    stored: Any = view  # Its times are still numbers, and its error is still bytes.
    view.next_attempt_at = format_optional_time(stored.next_attempt_at)
    view.last_error = dropped_because or (stored.last_error and stored.last_error.decode())
    view.created_at = format_time(stored.created_at)
    view.delivered_at = format_optional_time(stored.delivered_at)
    return view

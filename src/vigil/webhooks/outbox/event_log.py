"""Records events, lists them and counts them."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Raw, Struct, json

from vigil.db.engine import Bulk, insert_into
from vigil.db.tx import Tx
from vigil.events.names import ENDING_EVENTS, EventName
from vigil.events.shapes import Event
from vigil.jsontext import canonical, encode
from vigil.ledger.store import Head
from vigil.pages import Page, PageQuery, fitting, page_of
from vigil.times import format_time
from vigil.webhooks.formats.summary import hold_key
from vigil.webhooks.outbox.ended_holds import note_ended
from vigil.webhooks.outbox.queue import enqueue
from vigil.webhooks.subscriptions.webhook import ActiveWebhooks, ClaimsOutdated, Webhook

_ADD_EVENT = insert_into(
    "events", "org_id bigint, id bigint, name text, created_at bigint, data bytea, rules bytea"
)
_READ_RULES = Bulk(
    "id bigint",
    "SELECT id, rules FROM events "
    "WHERE id IN (SELECT id FROM batch) AND org_id = ? AND rules IS NOT NULL",
)
# Ids have no gaps except at a restore, so the events need not be counted.
# An org without a row has skipped no id since its first event.
_COUNT = """
SELECT last_event_id - coalesce(
    (SELECT unused FROM unused_event_ids WHERE org_id = heads.org_id),
    (SELECT min(id) - 1 FROM events WHERE org_id = heads.org_id),
    last_event_id
) FROM heads WHERE org_id = ?
"""


class EventQuery(PageQuery):
    event: EventName | None = None


class EventView(Struct):
    event_id: int
    event: EventName
    created_at: str
    data: Raw


def emit(
    head: Head,
    name: EventName,
    data: dict[str, Any],
    kind: str,
    fields: dict[str, Any],
    *,
    rules: Sequence[str] = (),
    webhooks: list[Webhook] | None = None,
    hash_data: bool = False,
) -> Event:
    """Adds an event to the caller's commit, with its ledger entry (`kind`, `fields`) and a delivery
    for each subscriber, or for each of `webhooks`. Sets `event_id` and `ledger_seq` in `data`.

    `rules` are the ids that a webhook's filter sees. They are not part of what is sent.
    """
    event_id = head.last_event_id = head.last_event_id + 1
    if name != "ping":
        data["event_id"], data["ledger_seq"] = event_id, head.size + 1
    entry = {**fields, "event": name, "event_id": event_id}
    if hash_data:
        entry["data_sha256"] = hashlib.sha256(canonical(data)).hexdigest()
    else:
        entry["data"] = data
    head.append(kind, entry)
    tx = head.tx
    event = Event(event_id, name, tx.now, encode(data))
    tx.defer(
        _ADD_EVENT,
        (head.org_id, event_id, name, tx.now, event.data, encode(rules) if rules else None),
    )
    tx.load += len(event.data) // 1024
    if webhooks is None:
        webhooks = head.cached(ActiveWebhooks).matching(name, data.get("agent_id"), rules)
    if name in ENDING_EVENTS:
        note_ended(head, hold_key(event))
        for webhook in head.cached(ActiveWebhooks).read_by_people:
            tx.notify(ClaimsOutdated(webhook.id))  # Its lane may have claimed the hold already.
    enqueue(tx, event, webhooks)
    return event


def rules_of(tx: Tx, org_id: int, event_ids: Iterable[int]) -> dict[int, list[str]]:
    """Leaves out the events that have none."""
    rows = tx.bulk(_READ_RULES, [(event_id,) for event_id in event_ids], org_id)
    return {event_id: json.decode(rules, type=list[str]) for event_id, rules in rows}


def list_events(tx: Tx, org_id: int, query: EventQuery) -> Page[EventView]:
    named, names = ("AND name = ?", [query.event]) if query.event else ("", [])
    rest = f"FROM events WHERE org_id = ? AND id < ? {named} ORDER BY id DESC LIMIT ?"
    params = [org_id, query.before, *names]
    sizes = tx.all(f"SELECT id, length(data) {rest}", *params, query.limit + 1)
    count = min(query.limit, fitting(size for _, size in sizes))
    rows = tx.all(f"SELECT id, name, created_at, data {rest}", *params, count)
    views = [EventView(id_, name, format_time(at), Raw(data)) for id_, name, at, data in rows]
    return page_of(views, [event_id for event_id, _ in sizes], query.limit)


def count_events(tx: Tx, org_id: int) -> int:
    count: int = tx.value(_COUNT, org_id)
    return count


def skip_event_ids(head: Head, through: int) -> None:
    """Makes `through + 1` the next id. It must come before any event of its transaction."""
    head.tx.run(
        "INSERT INTO unused_event_ids (org_id, unused) VALUES (?, ?) "
        "ON CONFLICT (org_id) DO UPDATE SET unused = excluded.unused",
        head.org_id,
        through - count_events(head.tx, head.org_id),
    )
    head.last_event_id = through

"""Remembers which holds have ended, so that nobody is called to one of them."""

from collections.abc import Iterable

import msgspec

from vigil.db.engine import Bulk
from vigil.db.tx import Tx
from vigil.events.names import AWAITING_EVENTS
from vigil.events.shapes import Event
from vigil.ledger.store import Head
from vigil.webhooks.formats.summary import hold_key

HOLD_ENDED = "ended: the hold has already been decided, so it is not announced"

_NOTE_ENDING = Bulk(
    "org_id bigint, hold_key text, event_id bigint",
    # The rows are grouped, since PostgreSQL refuses to write one row twice in one statement.
    "INSERT INTO ended_holds SELECT org_id, hold_key, max(event_id) FROM batch "
    "GROUP BY org_id, hold_key "
    "ON CONFLICT (org_id, hold_key) DO UPDATE SET event_id = excluded.event_id",
)
_ENDED_SINCE = Bulk(
    "id bigint, wanted text",
    "SELECT id FROM batch "
    "WHERE id < (SELECT event_id FROM ended_holds WHERE org_id = ? AND hold_key = wanted)",
)


def note_ended(head: Head, key: str | None) -> None:
    """Notes that the hold with this key ended at the org's newest event id."""
    if key:
        head.tx.defer(_NOTE_ENDING, (head.org_id, key, head.last_event_id))


def ended(tx: Tx, org_id: int, events: Iterable[Event]) -> set[int]:
    """Returns the ids of those events that call people to a hold which has since ended."""
    calls = hold_keys(events, AWAITING_EVENTS)
    return {event_id for (event_id,) in tx.bulk(_ENDED_SINCE, list(calls.items()), org_id)}


def hold_keys(events: Iterable[Event], names: frozenset[str]) -> dict[int, str]:
    """Returns, by event id, the hold's key for each event that has one of these names."""
    keys = {}
    for event in events:
        try:
            if event.name in names and (key := hold_key(event)):
                keys[event.id] = key
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # A damaged event fails when it is sent, and is reported then.
    return keys

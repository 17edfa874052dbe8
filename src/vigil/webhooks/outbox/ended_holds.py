"""Pairs a hold's events with its verdict, so that nobody is called to a hold that has ended."""

from collections.abc import Iterable

import msgspec

from vigil.db.engine import Bulk
from vigil.db.tx import Tx
from vigil.events.names import AWAITING_EVENTS
from vigil.events.shapes import Event
from vigil.ledger.store import Head
from vigil.webhooks.formats.summary import hold_key, own_hold_key

HOLD_ENDED = "ended: the hold already has its verdict, so it is not announced"

_NOTE_VERDICT = Bulk(
    "org_id bigint, hold_key text, event_id bigint",
    # Grouped, since PostgreSQL refuses to write one row twice in one statement.
    "INSERT INTO ended_holds SELECT org_id, hold_key, max(event_id) FROM batch "
    "GROUP BY org_id, hold_key "
    "ON CONFLICT (org_id, hold_key) DO UPDATE SET event_id = excluded.event_id",
)
_WITH_LATER_VERDICT = Bulk(
    "id bigint, wanted text",
    "SELECT id FROM batch "
    "WHERE id < (SELECT event_id FROM ended_holds WHERE org_id = ? AND hold_key = wanted)",
)


def note_verdict(tx: Tx, org_id: int, verdict: Event) -> None:
    if key := hold_key(verdict):
        tx.defer(_NOTE_VERDICT, (org_id, key, verdict.id))


def note_ended(head: Head, action_id: int) -> None:
    """Does the same for a hold that ends without an event, after ids have been skipped."""
    head.tx.defer(_NOTE_VERDICT, (head.org_id, own_hold_key(action_id), head.last_event_id))


def ended(tx: Tx, org_id: int, events: Iterable[Event]) -> set[int]:
    """The ids of those events that call people to a hold which has since had its verdict."""
    calls = hold_keys(events, AWAITING_EVENTS)
    return {event_id for (event_id,) in tx.bulk(_WITH_LATER_VERDICT, list(calls.items()), org_id)}


def hold_keys(events: Iterable[Event], names: frozenset[str]) -> dict[int, str]:
    """By event id, for the events with one of these names that belong to a hold."""
    keys = {}
    for event in events:
        try:
            if event.name in names and (key := hold_key(event)):
                keys[event.id] = key
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # a damaged event fails when it is sent, and says so there
    return keys

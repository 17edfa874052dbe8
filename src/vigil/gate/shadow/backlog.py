"""Reads the calls that lie after a cursor, from the ledger and from their actions."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from vigil.db.engine import Bulk
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.gate.policy import Status
from vigil.gate.records.shadow_notes import ShadowNote, decode_note
from vigil.gate.shadow.cursors import Cursor
from vigil.pages import fitting
from vigil.times import to_instant

MOST_ENTRIES = 2000
MOST_BYTES = 8 * 2**20

_NO_NOTE = ShadowNote((), (), False, None)


class _Entry(Struct, gc=False):
    seq: int
    at: str
    kind: str
    by: Any = None
    action_id: Any = None


class Action(Struct, gc=False):
    id: int
    ledger_seq: int
    agent_id: str
    tool: str
    gate_status: Status
    rule: bytes | None
    bii_before: float
    created_at: int
    size: int | None  # This is None once the arguments are erased.
    shadow_note: bytes | None


class RecordedCall(Struct, gc=False):
    seq: int
    at: int
    key_name: str
    action: Action
    note: ShadowNote
    uses_release: bool  # Then the action is the earlier hold, and the call only counts.
    allowed: bool


_decode_entry = msgspec.json.Decoder(_Entry).decode
_OF_THE_BATCH = "FROM actions WHERE id IN (SELECT id FROM batch) AND org_id = ?"
_READ_ACTIONS = Bulk(
    "id bigint", f"SELECT {columns_of(Action, size='length(arguments)')} {_OF_THE_BATCH}"
)
_READ_ARGUMENTS = Bulk("id bigint", f"SELECT id, arguments {_OF_THE_BATCH}")


def read_calls(tx: Tx, cursor: Cursor) -> tuple[list[RecordedCall], int]:
    """Returns the next calls, and the number of the last entry that was read."""
    last = min(cursor.end_seq, cursor.through_seq + MOST_ENTRIES)
    rows = tx.all(
        "SELECT entry FROM ledger WHERE org_id = ? AND seq > ? AND seq <= ? ORDER BY seq",
        *(cursor.org_id, cursor.through_seq, last),
    )
    entries = [
        entry
        for entry in (_decode_entry(text) for (text,) in rows)
        if entry.kind in ("action.decided", "grant.used", "release.used")
    ]
    ids = [(action_id,) for action_id in {entry.action_id for entry in entries}]
    actions = [Action(*row) for row in tx.bulk(_READ_ACTIONS, ids, cursor.org_id)]
    return list(_calls(entries, {action.id: action for action in actions})), last


def read_arguments(tx: Tx, org_id: int, calls: list[RecordedCall]) -> dict[int, bytes]:
    """The sealed arguments of as many of the first calls as fit in memory, by action id."""
    kept = calls[: fitting((call.action.size or 0 for call in calls), MOST_BYTES)]
    return dict(tx.bulk(_READ_ARGUMENTS, [(call.action.id,) for call in kept], org_id))


def _calls(entries: list[_Entry], actions: dict[int, Action]) -> Iterator[RecordedCall]:
    for entry in entries:
        action = actions.get(entry.action_id)
        if action is None:
            continue
        note = decode_note(action.shadow_note) if action.shadow_note else _NO_NOTE
        if entry.kind == "release.used":
            at = to_instant(datetime.fromisoformat(entry.at))
            yield RecordedCall(entry.seq, at, entry.by, action, note, True, True)
        elif entry.seq == action.ledger_seq:  # A release that also uses grants has two entries.
            allowed = entry.kind == "grant.used" or action.gate_status in ("pass", "alert")
            yield RecordedCall(entry.seq, action.created_at, entry.by, action, note, False, allowed)

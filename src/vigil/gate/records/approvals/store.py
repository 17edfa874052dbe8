"""Stores approvals, and the groups that each hold names.

An approval counts only while the key or the sign-in that gave it could still give it.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from vigil.db.engine import Bulk, insert_into, upsert_into
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.gate.records.approvals.approvers import Approver, approvers_by_key
from vigil.ledger.store import Head


class Approval(Struct):
    action_id: int
    key_id: int
    person: str
    note: bytes | None
    created_at: int
    ended: bool = False
    approver: Approver | None = None  # This is its giver as they are now, while it stands.


_READ = Bulk(
    "id bigint",
    f"SELECT {columns_of(Approval, approver='NULL')} FROM approvals "
    "WHERE action_id IN (SELECT id FROM batch) AND org_id = ?",
)
_SAVE = upsert_into(
    "approvals",
    "org_id bigint, action_id bigint, key_id bigint, person text, note bytea, created_at bigint, "
    "ended boolean",
    key="org_id, action_id, key_id",
)
_ADD_GROUP = insert_into("hold_groups", "group_name text, org_id bigint, action_id bigint")


def approvals_of(tx: Tx, org_id: int, action_ids: Iterable[int]) -> dict[int, list[Approval]]:
    """Each action's, oldest first."""
    rows = tx.bulk(_READ, [(action_id,) for action_id in action_ids], org_id)
    approvals = sorted((Approval(*row) for row in rows), key=lambda one: one.created_at)
    givers = approvers_by_key(tx, (one.key_id for one in approvals))
    found: dict[int, list[Approval]] = defaultdict(list)
    for one in approvals:
        one.approver = None if one.ended else givers.get(one.key_id)
        found[one.action_id].append(one)
    return found


def standing(approvals: Iterable[Approval]) -> list[Approver]:
    return [one.approver for one in approvals if one.approver]


def add_approval(head: Head, approval: Approval) -> None:
    head.tx.bulk(_SAVE, _SAVE.rows_of(head.org_id, [approval]))


def end_approvals(head: Head, by: str, **wanted: object) -> None:
    """Ends for good those of holds that could still run. `wanted` names columns to match."""
    conditions = "".join(f" AND {name} = ?" for name in wanted)
    rows = head.tx.all(
        f"UPDATE approvals SET ended = true WHERE org_id = ? AND NOT ended{conditions} "
        "AND EXISTS (SELECT 1 FROM holds WHERE holds.org_id = approvals.org_id "
        "AND holds.action_id = approvals.action_id AND fingerprint IS NOT NULL "
        "AND review <> 'rejected') RETURNING action_id, person",
        *(head.org_id, *wanted.values()),
    )
    if rows:
        ended = [{"action_id": action_id, "person": person} for action_id, person in sorted(rows)]
        head.append("approvals.ended", {"by": by, "approvals": ended})


def note_groups(head: Head, action_id: int, groups: Iterable[str]) -> None:
    for name in groups:
        head.tx.defer(_ADD_GROUP, (name, head.org_id, action_id))

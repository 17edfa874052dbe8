"""How far each shadow policy has got, and the commit that moves it on."""

from itertools import starmap

from msgspec import Struct

from vigil.db.engine import Params
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.gate.records.counters import StoredCounter, save_counters
from vigil.gate.records.shadow_notes import save_verdicts
from vigil.gate.shadow.totals import save_totals
from vigil.ledger.store import lock
from vigil.times import SECOND

# Other nodes leave a cursor alone for this long after it moves, so that they repeat no work.
_LEFT_TO_ITS_NODE = 5 * SECOND


class Cursor(Struct, frozen=True):
    org_id: int
    policy: str
    version_seq: int
    through_seq: int
    through_action_id: int
    end_seq: int  # This is where the version was replaced, or else the end of the ledger.
    owns_counters: bool


class Turn(Struct):
    """What one turn found, as rows that are ready to be stored."""

    through_seq: int
    through_action_id: int
    verdicts: list[Params]
    totals: list[Params]
    counters: list[StoredCounter]
    judged: int
    skipped: int


_END = "coalesce(until_seq, (SELECT size FROM heads WHERE heads.org_id = own.org_id))"
# A policy's versions share counters, so each waits until the one before it has finished.
_DUE = (
    f"SELECT {columns_of(Cursor, end_seq=_END)} FROM shadow_cursors own "
    f"WHERE through_seq < {_END} AND (node = ? OR abs(moved_at - ?) > {_LEFT_TO_ITS_NODE}) "
    "AND version_seq = (SELECT min(version_seq) FROM shadow_cursors "
    "WHERE org_id = own.org_id AND policy = own.policy)"
)


def orgs_with_backlog(tx: Tx) -> list[tuple[int]]:
    return tx.all(f"SELECT DISTINCT org_id FROM shadow_cursors own WHERE through_seq < {_END}")


def due_cursors(tx: Tx, org_id: int, node: str) -> list[Cursor]:
    return list(starmap(Cursor, tx.all(f"{_DUE} AND org_id = ?", node, tx.now, org_id)))


def save_turn(tx: Tx, cursor: Cursor, turn: Turn, node: str) -> bool:
    """Saves nothing if another node was first, or if the policy has left shadow mode since."""
    head = lock(tx, cursor.org_id)
    moved = tx.all(
        "UPDATE shadow_cursors SET through_seq = ?, through_action_id = ?, node = ?, moved_at = ? "
        "WHERE org_id = ? AND version_seq = ? AND through_seq = ? AND owns_counters = ? "
        "RETURNING until_seq",
        *(turn.through_seq, turn.through_action_id, node, tx.now),
        *(cursor.org_id, cursor.version_seq, cursor.through_seq, cursor.owns_counters),
    )
    if not moved:
        return False
    if moved == [(turn.through_seq,)]:
        finished = "DELETE FROM shadow_cursors WHERE org_id = ? AND version_seq = ?"
        tx.run(finished, cursor.org_id, cursor.version_seq)
    save_verdicts(tx, turn.verdicts)
    save_totals(tx, turn.totals)
    save_counters(head, turn.counters)
    return True

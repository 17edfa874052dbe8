"""How many events an org has, without counting them: ids have no gaps, except at a restore."""

from vigil.db.tx import Tx
from vigil.ledger.store import Head

# An org without a row has skipped no id since its first event.
_COUNT = """
SELECT last_event_id - coalesce(
    (SELECT unused FROM unused_event_ids WHERE org_id = heads.org_id),
    (SELECT min(id) - 1 FROM events WHERE org_id = heads.org_id),
    last_event_id
) FROM heads WHERE org_id = ?
"""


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

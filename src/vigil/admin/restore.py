"""Makes an earlier state of the database safe to serve again.

Left as it is, it would allow used releases a second time, give new events the ids of lost ones,
and sign a second root for a size that it has signed before.
"""

import json
from datetime import datetime
from pathlib import Path

from vigil.admin.access import Place, servers_stopped
from vigil.admin.backup import Progress, copy_database
from vigil.db.files import written_whole
from vigil.db.sqlite import Sqlite
from vigil.db.store import open_store
from vigil.db.tx import Tx
from vigil.errors import Invalid
from vigil.ledger.reading import get_entry
from vigil.ledger.store import lock, new_origin
from vigil.orgs.orgs import OPERATOR, org_ids, org_slug
from vigil.times import Clock, to_instant
from vigil.webhooks.queue import clear_leases

# Ids jump by more than any server could have used since the backup. Being set by the time, the
# jump also passes whatever followed an earlier restore of the same backup.
_MOST_IDS_PER_MS = 100
_SPARE_MS = 60_000


def restore_in_place(place: Place) -> None:
    with servers_stopped(place.engine()), place.open(even_retired=True).direct(write=True) as tx:
        _repair(tx)


def restore_file(place: Place, backup: Path, progress: Progress) -> Path | None:
    """Returns where the database that it replaced has been put. Nothing is touched until the
    backup has opened and been repaired."""
    if place.database_url:
        raise Invalid("restore PostgreSQL with its own tools, then run this without a file")
    engine, replaced = Sqlite(place.data_dir, Clock()), None
    with engine.exclusive(), written_whole(engine.path) as draft:
        copy_database(backup, draft, progress)
        copy = Sqlite(draft.parent, Clock())
        copy.key_file = engine.key_file
        with open_store(copy, place.master_key, even_retired=True).direct(write=True) as tx:
            _repair(tx)
        if engine.path.stat().st_size:
            replaced = engine.path.with_name(f"replaced-{tx.now}.db")
            for suffix in ("", "-wal", "-shm"):
                if (part := Path(f"{engine.path}{suffix}")).exists():
                    part.rename(f"{replaced}{suffix}")
    return replaced


def _repair(tx: Tx) -> None:
    tx.run("UPDATE vigil_meta SET retired = NULL")
    tx.run("DELETE FROM console_sessions")  # some have since been signed out of
    clear_leases(tx)
    for org_id in org_ids(tx):
        head = lock(tx, org_id)
        last_write = datetime.fromisoformat(
            json.loads(get_entry(tx, org_id, head.size).entry)["at"]
        )
        elapsed = max(0, tx.now - to_instant(last_write)) + _SPARE_MS
        head.last_action_id += elapsed * _MOST_IDS_PER_MS
        head.last_event_id += elapsed * _MOST_IDS_PER_MS
        head.last_object_id += elapsed
        voided = tx.all(
            "UPDATE holds SET fingerprint = NULL, expires_at = ? WHERE org_id = ? "
            "AND review = 'released' AND fingerprint IS NOT NULL RETURNING action_id",
            tx.now,
            org_id,
        )
        previous = tx.value("SELECT origin FROM ledger_keys WHERE org_id = ?", org_id)
        origin = new_origin(org_slug(tx, org_id))
        tx.run("UPDATE ledger_keys SET origin = ? WHERE org_id = ?", origin, org_id)
        head.record_change(
            "ledger.restored",
            {
                "by": OPERATOR,
                "previous_origin": previous,
                "origin": origin,
                "voided_releases": sorted(action_id for (action_id,) in voided),
            },
        )

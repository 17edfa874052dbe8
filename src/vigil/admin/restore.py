"""Makes an earlier state of the database safe to serve again.

Left as it is, it would allow used releases a second time, accept revoked keys and ended grants,
give new events the ids of lost ones, and sign a second root for a size that it has signed before.

Both ways to restore return what the operator is to be told, line by line.
"""

import json
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import apsw

from vigil.admin.access import Place, servers_stopped
from vigil.admin.backup import Progress, copy_database
from vigil.admin.carry_over import carry_master_key, carry_over
from vigil.admin.move import COPIED, UNFINISHED
from vigil.admin.people import carry_identities, doubt_everyone
from vigil.admin.replaced import LastNumbers, Replaced, read_replaced
from vigil.db.engine import Engine
from vigil.db.files import written_whole
from vigil.db.sealing import parse_master_key
from vigil.db.sqlite import Sqlite
from vigil.db.store import master_keys, open_store
from vigil.db.tx import Tx
from vigil.errors import Conflict, Invalid, Refusal
from vigil.gate.records.approvals.store import end_approvals
from vigil.gate.records.grants import end_grants
from vigil.gate.reviews.expiry import void_releases
from vigil.ledger.reading import get_entry
from vigil.ledger.store import Head, lock, new_origin
from vigil.orgs.orgs import OPERATOR, org_ids, org_slug
from vigil.orgs.validity import IN_FORCE
from vigil.times import Clock, to_instant
from vigil.webhooks.outbox.event_log import skip_event_ids
from vigil.webhooks.outbox.queue import clear_leases

# Ids jump by more than any server could have used since the backup. Being set by the time, the
# jump also passes whatever followed an earlier restore of the same backup.
_MOST_IDS_PER_MS = 100
_SPARE_MS = 60_000
_RETIRE = "UPDATE vigil_meta SET retired = 'was replaced by a restored backup'"
_REDO = (
    "Keys that were revoked after the backup work again, collapsed agents can act, and counters "
    "have forgotten later calls. Before you start a server for others, redo what came after it: "
    "revocations, disabled people, collapses, rejections, policies, and changes to groups, "
    "webhooks and their secrets."
)


def restore_in_place(place: Place, elsewhere: Place | None, newer_key: str | None) -> list[str]:
    with (
        servers_stopped(place.engine()),
        place.open(even_retired=True).direct(write=True) as tx,
    ):
        if elsewhere:
            return _repair(tx, _take_over_from(elsewhere, tx, _keys_at_hand(place, newer_key)))
        return _repair(tx, "no --replaced database was given")


def restore_file(
    place: Place, backup: Path, elsewhere: Place | None, newer_key: str | None, progress: Progress
) -> list[str]:
    """The database that is there stays untouched until the backup has opened and been repaired."""
    if place.database_url:
        raise Invalid("restore PostgreSQL with its own tools, then run this without a file")
    engine = Sqlite(place.data_dir, Clock())
    with engine.exclusive(), ExitStack() as last_steps:
        last_steps.callback(_remove_if_empty, engine.path)
        with written_whole(engine.path) as draft:
            copy_database(backup, draft, progress)
            copy = Sqlite(draft.parent, Clock())
            copy.key_file = engine.key_file
            keys, occupied = _keys_at_hand(place, newer_key), engine.path.stat().st_size > 0
            with open_store(copy, place.master_key, even_retired=True).direct(write=True) as tx:
                replaced: Replaced | str = "there was no database here, and no --replaced"
                if elsewhere:
                    replaced = _take_over_from(elsewhere, tx, keys)
                elif occupied:
                    replaced = _read_or_explain(engine, tx, keys)
                lines = _repair(tx, replaced)
            # Between the two renames there is no database, and a server would start a new one.
            last_steps.enter_context(_uninterrupted())
            if occupied:
                kept = engine.path.with_name(f"replaced-{tx.now}.db")
                _set_aside(engine.path, kept)
                lines.append(f"The database that was there is now {kept}.")
    return lines


def _keys_at_hand(place: Place, newer_key: str | None) -> list[bytes]:
    """After a rotation, the backup and the database that it replaces need different keys."""
    keys = [parse_master_key(newer_key, "VIGIL_NEW_MASTER_KEY")] if newer_key else []
    for given in {place.master_key, None}:
        with suppress(Refusal):
            keys += master_keys(place.engine(), given)
    return keys


def _read_or_explain(engine: Engine, tx: Tx, keys: list[bytes]) -> Replaced | str:
    try:
        return read_replaced(engine, tx, keys)
    except Exception as error:  # damage can take any form, and is the usual reason for a restore
        return f"the replaced database could not be read ({error})"


def _take_over_from(place: Place, tx: Tx, keys: list[bytes]) -> Replaced:
    """Reads that database and retires it, so that it and the backup are never both served."""
    try:
        engine = place.engine()
        with servers_stopped(engine), closing(engine.connect()) as connection:
            replaced = _read_or_explain(engine, tx, [*keys, *_keys_at_hand(place, None)])
            if isinstance(replaced, str):
                raise Invalid(replaced)
            # A row that this transaction has locked shows that both names lead to one database.
            tx.lock_row("SELECT format FROM vigil_meta")
            connection.begin(write=True)
            if not isinstance(engine, Sqlite) and not connection.query(
                "SELECT format FROM vigil_meta FOR UPDATE SKIP LOCKED", ()
            ):
                raise Invalid("it is the database that is being restored")
            connection.run(_RETIRE, ())
            connection.commit()
    except Refusal as refusal:
        raise type(refusal)(f"--replaced: {refusal}. Nothing was restored") from None
    return replaced


def _repair(tx: Tx, replaced: Replaced | str) -> list[str]:
    """`replaced` is what the replaced database knows, or why that is unknown."""
    mark = tx.value("SELECT retired FROM vigil_meta") or ""
    if mark.startswith(UNFINISHED):
        raise Conflict(f"this database {UNFINISHED}, and needs no restore")
    tx.run("UPDATE vigil_meta SET retired = NULL")
    tx.run("DELETE FROM console_sessions")  # some have since been signed out of
    clear_leases(tx)
    orgs = {} if isinstance(replaced, str) else replaced.orgs
    for org_id in org_ids(tx):
        _begin_anew(lock(tx, org_id), orgs[org_id].numbers if org_id in orgs else None)
    if isinstance(replaced, str):
        lines = [f"Restored, but nothing could be carried over: {replaced}.", _REDO]
    else:
        lines = ["Restored.", *_carry_all_over(tx, replaced)]
    doubt_everyone(tx)
    if mark.startswith(COPIED):
        lines.append(f"This database {COPIED}. Never serve that copy again.")
    return lines


def _begin_anew(head: Head, replaced: LastNumbers | None) -> None:
    tx, org_id = head.tx, head.org_id
    last_write = datetime.fromisoformat(json.loads(get_entry(tx, org_id, head.size).entry)["at"])
    elapsed = max(0, tx.now - to_instant(last_write)) + _SPARE_MS
    used = replaced or head  # the replaced database's ids are passed even if the clock is wrong
    jump = elapsed * _MOST_IDS_PER_MS
    head.last_action_id = max(head.last_action_id + jump, used.last_action_id)
    head.last_object_id = max(head.last_object_id + elapsed, used.last_object_id)
    skip_event_ids(head, max(head.last_event_id + jump, used.last_event_id))
    voided = void_releases(head)
    previous = tx.value("SELECT origin FROM ledger_keys WHERE org_id = ?", org_id)
    origin = new_origin(org_slug(tx, org_id))
    tx.run("UPDATE ledger_keys SET origin = ? WHERE org_id = ?", origin, org_id)
    head.record_change(
        "ledger.restored",
        {
            "by": OPERATOR,
            "previous_origin": previous,
            "origin": origin,
            "voided_releases": voided,
            "replaced_size": replaced and replaced.size,
        },
    )
    end_grants(head, OPERATOR)
    end_approvals(head, OPERATOR)  # They may have gone into a release that was used.


def _carry_all_over(tx: Tx, replaced: Replaced) -> Iterator[str]:
    rotated = carry_master_key(tx, replaced)
    secrets_open = replaced.keyring == tx.sealer.keyring
    if replaced.identities is not None:
        carry_identities(tx, replaced.identities, secrets_open=secrets_open)
    for org_id in org_ids(tx):
        head, slug = lock(tx, org_id), org_slug(tx, org_id)
        if rotated:
            head.append("master_key.rotated", {"by": OPERATOR})
        if org_id not in replaced.orgs:
            yield f"Nothing could be carried over for {slug}: the replaced database lacks it."
            continue
        kinds = carry_over(head, replaced.orgs[org_id], secrets_open=secrets_open).by_kind()
        yield (
            f"Carried over for {slug}:" if kinds else f"There was nothing to carry over for {slug}."
        )
        for kind, things in kinds.items():
            yield f"  {kind.replace('_', ' ')}: {', '.join(map(str, things))}"
        if not tx.one(
            f"SELECT 1 FROM api_keys WHERE org_id = ? AND scopes LIKE ? AND {IN_FORCE}",
            *(org_id, "admin%", tx.now),
        ):
            yield f"No admin key of {slug} is left: run `vigil admin recover-key --org {slug}`."
    if rotated:
        yield "The master key was rotated after the backup. Start the server with the newer one."
    if not secrets_open:
        yield (
            "The replaced database has another master key, so its webhooks' settings could not be "
            "carried over, and those that changed are deactivated. Give them new secrets, and "
            "run `vigil admin rotate-master-key`."
        )
        if any(org.counters for org in replaced.orgs.values()):
            yield "For the same reason, counters have forgotten the calls after the backup."
    if replaced.retired.startswith(COPIED):
        yield (
            f"The replaced database {COPIED}, so it lacks what came later. Before you serve this "
            "one, stop those nodes and run `vigil admin restore --replaced URL`."
        )
    if replaced.other_orgs:
        yield f"These orgs are not in the backup, and are gone: {', '.join(replaced.other_orgs)}."
    yield "Keys, webhooks, actions and events that were made after the backup are gone."


def _set_aside(database: Path, kept: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        if (part := Path(f"{database}{suffix}")).exists():
            part.rename(f"{kept}{suffix}")
    with suppress(apsw.Error), closing(apsw.Connection(str(kept))) as connection:
        connection.execute(_RETIRE)


def _remove_if_empty(database: Path) -> None:
    if database.exists() and not database.stat().st_size:
        database.unlink()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A stop that is asked for now comes too late, and the command runs to its end."""
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in stops}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

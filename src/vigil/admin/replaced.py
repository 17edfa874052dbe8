"""Reads what the database that a restore replaces still knows.

That database may be damaged or of an earlier format, so it is only read, never migrated.
"""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TypeVar

from msgspec import Struct

from vigil.admin.people import ReplacedAccess, read_access, read_identities
from vigil.db.engine import Connection, Engine, Params, Row
from vigil.db.rows import columns_of
from vigil.db.schema import FORMAT_VERSION
from vigil.db.sealing import Keyring, unwrap_keyring
from vigil.db.tx import Tx
from vigil.errors import Invalid
from vigil.gate.records.counters import StoredCounter
from vigil.gate.records.hold import Review
from vigil.gate.records.policies.versions import NewVersion
from vigil.orgs.identities import Identity

T = TypeVar("T", bound=Struct)


class LastNumbers(Struct):
    size: int
    last_action_id: int
    last_event_id: int
    last_object_id: int


class RevokedKey(Struct):
    hash: bytes
    revoked_at: int


class ScoredAgent(Struct):
    id: str
    first_action_id: int
    alerts: float
    rejections: float
    scored_at: int
    collapses: int
    collapsed_at: int | None


class ReviewedHold(Struct):
    action_id: int
    fingerprint: bytes | None
    review: Review
    expires_at: int
    escalated_by: str | None
    escalation_note: bytes | None
    reviewer: str | None
    note: bytes | None
    reviewed_at: int | None
    used_at: int | None


class LastChange(Struct):
    """The latest change to one named policy."""

    at: int
    version: NewVersion | None  # None if the policy was removed


class StoredWebhook(Struct):
    id: int
    active: bool
    revision: int
    config: bytes


class ReplacedOrg(Struct):
    numbers: LastNumbers
    revoked_keys: list[RevokedKey]
    agents: list[ScoredAgent]
    holds: list[ReviewedHold]  # of those that could still run in the backup
    policies: dict[str, LastChange]
    counters: list[StoredCounter]
    webhooks: list[StoredWebhook]
    access: ReplacedAccess | None  # Format 1 has no people.


class Replaced(Struct):
    orgs: dict[int, ReplacedOrg]  # by id; only those that the backup has too
    other_orgs: list[str]
    retired: str  # why it was no longer served, or empty
    wrapped_keyring: bytes
    keyring: Keyring | None  # None if no master key at hand opens it
    identities: list[Identity] | None = None


def read_replaced(engine: Engine, backup: Tx, master_keys: list[bytes]) -> Replaced:
    # An org keeps its signing key through every restore, and no other org has the same.
    known = set(backup.all("SELECT org_id, signing_key FROM ledger_keys"))
    with closing(engine.connect()) as connection:
        connection.begin(write=False)
        [(wrapped, retired, stored_format)] = connection.query(
            "SELECT keyring, retired, format FROM vigil_meta", ()
        )
        replaced = Replaced({}, [], retired or "", wrapped, None)
        if stored_format > 1:
            replaced.identities = read_identities(connection)
        for org_id, signing_key, slug in connection.query(
            "SELECT org_id, signing_key, slug FROM ledger_keys JOIN orgs ON id = org_id", ()
        ):
            if (org_id, signing_key) in known:
                replaced.orgs[org_id] = _read_org(connection, backup, org_id, stored_format)
            else:
                replaced.other_orgs.append(slug)
    if not replaced.orgs:
        raise Invalid("it has none of the backup's orgs")
    with suppress(Invalid):
        replaced.keyring = unwrap_keyring(wrapped, master_keys)
    return replaced


def last_changes(
    query: Callable[[str, Params], list[Row]], org_id: int, stored_format: int = FORMAT_VERSION
) -> dict[str, LastChange]:
    columns, name = f"ended_at, {columns_of(NewVersion)}", "name"
    if stored_format == 1:  # It has one policy, which is never removed.
        columns, name = "NULL, digest, document, source", "org_id"
    changes = {}
    for created_at, ended_at, *fields in query(
        f"SELECT created_at, {columns} FROM policies WHERE org_id = ? AND ledger_seq IN "
        f"(SELECT max(ledger_seq) FROM policies WHERE org_id = ? GROUP BY {name}) "
        "ORDER BY ledger_seq",
        (org_id, org_id),
    ):
        version = NewVersion(*fields)
        changes[version.name] = LastChange(ended_at or created_at, None if ended_at else version)
    return changes


def _read_org(connection: Connection, backup: Tx, org_id: int, stored_format: int) -> ReplacedOrg:
    def read(kind: type[T], table: str, rest: str = "", params: Sequence[object] = ()) -> list[T]:
        sql = f"SELECT {columns_of(kind)} FROM {table} WHERE org_id = ? {rest}"
        return [kind(*row) for row in connection.query(sql, (org_id, *params))]

    live = backup.all(
        "SELECT action_id FROM holds WHERE org_id = ? AND fingerprint IS NOT NULL", org_id
    )
    return ReplacedOrg(
        numbers=read(LastNumbers, "heads")[0],
        revoked_keys=read(RevokedKey, "api_keys", "AND revoked_at IS NOT NULL ORDER BY id"),
        agents=read(
            ScoredAgent,
            "agents",
            "AND alerts + rejections + collapses > 0 ORDER BY first_action_id",
        ),
        holds=[
            hold
            for action_id in sorted(live)
            for hold in read(ReviewedHold, "holds", "AND action_id = ?", action_id)
        ],
        policies=last_changes(connection.query, org_id, stored_format),
        counters=read(StoredCounter, "counters") if stored_format > 1 else [],
        webhooks=read(StoredWebhook, "webhooks", "ORDER BY id"),
        access=read_access(connection, org_id) if stored_format > 1 else None,
    )

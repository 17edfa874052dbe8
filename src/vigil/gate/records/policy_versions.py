"""An org's named policies and their earlier versions."""

from operator import attrgetter
from typing import Literal

from msgspec import Raw, Struct, json
from msgspec.structs import asdict

from vigil.db.engine import Row
from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.gate.policy import NO_POLICY, Policy
from vigil.gate.records.grants import end_grants
from vigil.ledger.store import Head
from vigil.orgs.keys import Key, lock_as
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_time

DEFAULT_NAME = "default"

Mode = Literal["enforce", "shadow"]


class PolicyVersion(Struct):
    policy_digest: str
    ledger_seq: int | None  # the last three are null while no policy is set
    created_by: str | None
    created_at: str | None


class PolicyView(PolicyVersion):
    policy: Raw
    source: str  # as it was written, comments included


class KeptCounter(Struct, frozen=True):
    """A counter's id is new whenever the counter must start at zero, and is never used again."""

    id: int
    definition: str  # This is a hash of its `add` and its `per`.
    over: int | None


class PolicyInForce(Struct, frozen=True):
    name: str
    digest: str
    mode: Mode
    agents: tuple[str, ...]
    counters: dict[str, KeptCounter]
    ledger_seq: int  # With the org's id, this names the version.


class NewVersion(Struct):
    """Each field has a column of its name. The defaults are what a policy of format 1 means."""

    digest: str
    document: bytes
    source: bytes
    name: str = DEFAULT_NAME
    mode: Mode = "enforce"
    agents: str = '["*"]'
    counters: str = "{}"


_SELECT = "SELECT name, digest, mode, agents, counters, ledger_seq FROM policies WHERE org_id = ?"


def policies_in_force(tx: Tx, org_id: int) -> dict[str, PolicyInForce]:
    """The org's policies, in the order of their names. Under the lock, use `head.cached`."""
    rows = tx.all(f"{_SELECT} AND ended_at IS NULL", org_id)
    policies = sorted(map(_in_force, rows), key=attrgetter("name", "ledger_seq"))
    return {policy.name: policy for policy in policies}


def version_at(tx: Tx, org_id: int, ledger_seq: int) -> PolicyInForce:
    """The version that this ledger entry put in force, which may have ended since."""
    [row] = tx.all(f"{_SELECT} AND ledger_seq = ?", org_id, ledger_seq)
    return _in_force(row)


def stored_document(tx: Tx, org_id: int, digest: str) -> bytes:
    """The JSON from which a policy that is or was in force can be loaded again."""
    document: bytes = tx.value(
        "SELECT document FROM policies WHERE digest = ? AND org_id = ? LIMIT 1", digest, org_id
    )
    return document


def current_digest(tx: Tx, org_id: int) -> str:
    policy = policies_in_force(tx, org_id).get(DEFAULT_NAME)
    return policy.digest if policy else NO_POLICY.digest


def set_policy(tx: Tx, key: Key, policy: Policy, source: bytes) -> None:
    head = lock_as(tx, key)
    latest = "SELECT source FROM policies WHERE org_id = ? AND ended_at IS NULL"
    if tx.value(latest, key.org_id) != source:
        store_version(head, key.name, NewVersion(policy.digest, policy.document, source))


def store_version(head: Head, by: str, version: NewVersion) -> None:
    """Puts the version in force, in place of any other of its name."""
    _end_version(head, by, version.name, version.digest)
    seq = head.record_change("policy.changed", {"by": by, "policy_digest": version.digest})
    row = asdict(version) | {
        "org_id": head.org_id,
        "ledger_seq": seq,
        "created_by": by,
        "created_at": head.tx.now,
    }
    marks = ", ".join("?" * len(row))
    head.tx.run(f"INSERT INTO policies ({', '.join(row)}) VALUES ({marks})", *row.values())


def remove_policy(head: Head, by: str, name: str) -> None:
    """Takes a policy out of force. Its versions are kept, since actions name them."""
    _end_version(head, by, name, None)
    head.record_change("policy.changed", {"by": by, "policy_digest": None})


def _end_version(head: Head, by: str, name: str, next_digest: str | None) -> str | None:
    """Returns the digest that was in force."""
    digest: str | None = head.tx.value(
        "UPDATE policies SET ended_at = ? WHERE org_id = ? AND ended_at IS NULL AND name = ? "
        "RETURNING digest",
        *(head.tx.now, head.org_id, name),
    )
    # The grants are deleted, so that going back to their policy does not revive them.
    if digest not in (None, next_digest):
        end_grants(head, by, policy_digest=digest)
    return digest


def _in_force(row: Row) -> PolicyInForce:
    name, digest, mode, agents, counters, seq = row
    return PolicyInForce(
        name=name,
        digest=digest,
        mode=mode,
        agents=json.decode(agents, type=tuple[str, ...]),
        counters=json.decode(counters, type=dict[str, KeptCounter]),
        ledger_seq=seq,
    )


def get_policy(tx: Tx, org_id: int, digest: str | None) -> PolicyView:
    digest = digest or current_digest(tx, org_id)
    # The `+ 0` keeps the planner on the index of digests, and off a scan of every version.
    row = tx.one(
        "SELECT ledger_seq, created_by, created_at, document, source FROM policies "
        "WHERE digest = ? AND org_id = ? ORDER BY ledger_seq + 0 DESC LIMIT 1",
        digest,
        org_id,
    )
    if row:
        seq, by, at, document, source = row
        text = source.decode("utf-8-sig", errors="replace")
        return PolicyView(digest, seq, by, format_time(at), Raw(document), text)
    if digest != NO_POLICY.digest:
        raise NotFound(f"there is no policy with the digest {digest}")
    document = NO_POLICY.document
    return PolicyView(digest, None, None, None, Raw(document), document.decode())


def list_policies(tx: Tx, org_id: int, query: PageQuery) -> Page[PolicyVersion]:
    rows = tx.all(
        "SELECT digest, ledger_seq, created_by, created_at FROM policies "
        "WHERE org_id = ? AND ledger_seq < ? ORDER BY ledger_seq DESC LIMIT ?",
        org_id,
        query.before,
        query.limit + 1,
    )
    versions = [PolicyVersion(digest, seq, by, format_time(at)) for digest, seq, by, at in rows]
    return page_of(versions, [seq for _, seq, _, _ in rows], query.limit)

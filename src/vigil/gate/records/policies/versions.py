"""Stores the versions of an org's named policies, and knows which of them are in force."""

from operator import attrgetter

from msgspec import Struct, json
from msgspec.structs import asdict

from vigil.db.engine import Row
from vigil.db.tx import Tx
from vigil.events.names import EventName
from vigil.events.shapes import PolicyData
from vigil.gate.policy import Mode
from vigil.gate.records.grants import end_grants
from vigil.gate.records.shadow_notes import note_policy_change
from vigil.ledger.store import Head
from vigil.webhooks.outbox.event_log import emit

DEFAULT_NAME = "default"

_CHANGED: EventName = "policy.changed"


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
    policies = sorted(map(_in_force, rows), key=attrgetter("name"))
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


def store_version(head: Head, by: str, version: NewVersion) -> None:
    """Puts the version in force, in place of any other of its name."""
    seq = _end_version(head, by, version.name, version)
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


def _end_version(head: Head, by: str, name: str, successor: NewVersion | None) -> int:
    """Ends the version in force, if any, and returns the number of the change's ledger entry."""
    # The `|| ''` keeps the planner on the index of versions in force.
    previous = head.tx.value(
        "UPDATE policies SET ended_at = ? WHERE org_id = ? AND ended_at IS NULL AND name || '' = ? "
        "RETURNING digest",
        *(head.tx.now, head.org_id, name),
    )
    digest, mode = (successor.digest, successor.mode) if successor else (None, None)
    # The grants are deleted, so that going back to their policy does not revive them.
    if previous not in (None, digest):
        end_grants(head, by, policy=name)
    data = asdict(PolicyData(name, digest, previous, mode, by, event_id=0, ledger_seq=0))
    emit(head, _CHANGED, data, _CHANGED, {"by": by, "name": name, "policy_digest": digest})
    note_policy_change(head, name, head.size, mode == "shadow")
    head.outdate_caches()
    return head.size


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

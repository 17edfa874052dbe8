"""An org's head: the lock that orders its writes, its counters, and the end of its ledger."""

import secrets
from collections.abc import Callable
from typing import Any, TypeVar

from vigil.db.engine import insert_into
from vigil.db.tx import Tx
from vigil.jsontext import encode
from vigil.ledger import merkle
from vigil.ledger.checkpoint import new_signing_key
from vigil.times import format_time

T = TypeVar("T")

SIGNING_KEY_PURPOSE = b"ledger key"

# Each org counts from its own start, so a link to one org's action never opens another's.
_IDS_PER_ORG = 10**12
_HASH_BYTES = 32
_ADD_ENTRY = insert_into("ledger", "org_id bigint, seq bigint, entry bytea, nodes bytea")


class _Locked(dict[int, "Head"]):
    pass


class _ConfigCache(dict[tuple[int, Callable[..., Any]], tuple[int, Any]]):
    pass


class AfterFailover(list[Callable[["Head"], None]]):
    """Steps that run when an org is first locked on a new timeline, before any other work."""


class Head:
    def __init__(self, tx: Tx, org_id: int) -> None:
        tx.before_org_lock(org_id)
        self._stored = tx.lock_row(
            "SELECT size, frontier, config_version, last_action_id, last_event_id, "
            "last_object_id, timeline FROM heads WHERE org_id = ?",
            org_id,
        )
        self.tx = tx
        self.org_id = org_id
        self.size: int = self._stored[0]
        self._frontier = split_hashes(self._stored[1])
        self._config_version: int = self._stored[2]
        self.last_action_id: int = self._stored[3]
        self.last_event_id: int = self._stored[4]
        self.last_object_id: int = self._stored[5]
        self.timeline: int | None = self._stored[6]
        self._at = format_time(tx.now)
        tx.before_commit(self._save)

    def append(self, kind: str, fields: dict[str, Any]) -> int:
        """Records an entry, which must hold no secret, and returns its number."""
        seq = self.size + 1
        entry = encode({"seq": seq, "at": self._at, "kind": kind, **fields})
        nodes = merkle.append(self._frontier, self.size, entry)
        self.tx.defer(_ADD_ENTRY, (self.org_id, seq, entry, nodes))
        self.tx.load += 1
        self.size = seq
        return seq

    def record_change(self, kind: str, fields: dict[str, Any]) -> int:
        """Records a change of key, policy or webhook, which outdates every node's `cached`."""
        # Random, so that a version which was rolled back is never met again.
        self._config_version = secrets.randbits(63)
        return self.append(kind, fields)

    def cached(self, load: Callable[[Tx, int], T]) -> T:
        """`load(tx, org_id)`, run again only after a `record_change` on any node."""
        cache = self.tx.shared[_ConfigCache]
        found = cache.get((self.org_id, load))
        if found is None or found[0] != self._config_version:
            found = cache[self.org_id, load] = (self._config_version, load(self.tx, self.org_id))
        value: T = found[1]
        return value

    def next_object_id(self) -> int:
        self.last_object_id += 1
        return self.last_object_id

    def follow_timeline(self) -> None:
        if self.timeline is not None:
            steps = self.tx.shared[AfterFailover]
            if not steps:  # this is an admin's command, so the failover is left for a server
                return
            for step in steps:
                step(self)
        self.timeline = self.tx.timeline

    def _save(self) -> None:
        current = (
            self.size,
            b"".join(self._frontier),
            self._config_version,
            self.last_action_id,
            self.last_event_id,
            self.last_object_id,
            self.timeline,
        )
        if current != self._stored:
            self.tx.run(
                "UPDATE heads SET size = ?, frontier = ?, config_version = ?, last_action_id = ?, "
                "last_event_id = ?, last_object_id = ?, timeline = ? WHERE org_id = ?",
                *current,
                self.org_id,
            )


def lock(tx: Tx, org_id: int) -> Head:
    """The first step of every write: nothing that is read before it can be relied on."""
    locked = tx.local[_Locked]
    if org_id not in locked:
        head = locked[org_id] = Head(tx, org_id)
        if tx.timeline not in (None, head.timeline):
            head.follow_timeline()
    return locked[org_id]


def create_ledger(tx: Tx, org_id: int, slug: str) -> Head:
    start = (org_id - 1) * _IDS_PER_ORG
    tx.run("INSERT INTO heads VALUES (?, 0, ?, 0, ?, ?, ?, NULL)", org_id, b"", start, start, start)
    sealed = tx.sealer.seal(new_signing_key(), SIGNING_KEY_PURPOSE)
    tx.run("INSERT INTO ledger_keys VALUES (?, ?, ?)", org_id, new_origin(slug), sealed)
    return lock(tx, org_id)


def new_origin(slug: str) -> str:
    return f"vigil/{slug}/{secrets.token_hex(8)}"


def split_hashes(joined: bytes) -> list[bytes]:
    return [joined[start : start + _HASH_BYTES] for start in range(0, len(joined), _HASH_BYTES)]

"""An org's head: the lock that orders its writes, its counters, and the end of its ledger."""

import secrets
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

from vigil.db.engine import insert_into
from vigil.db.sealing import new_key
from vigil.db.tx import Tx
from vigil.jsontext import encode
from vigil.ledger import merkle
from vigil.ledger.merkle import HASH_SIZE
from vigil.times import format_time

T = TypeVar("T")

SIGNING_KEY_PURPOSE = b"ledger key"

# Each org counts from its own start, so a link to one org's action never opens another's.
_IDS_PER_ORG = 10**12
_ADD_ENTRY = insert_into("ledger", "org_id bigint, seq bigint, entry bytea, nodes bytea")


class Head:
    # These are the columns of the org's row in `heads`, which is saved before the commit.
    size: int
    frontier: bytes
    config_version: int
    last_action_id: int
    last_event_id: int
    last_object_id: int
    timeline: int | None

    def __init__(self, tx: Tx, org_id: int) -> None:
        tx.before_org_lock(org_id)
        self._stored = tx.lock_row(_READ_HEAD, org_id)
        vars(self).update(zip(_COLUMNS, self._stored, strict=True))
        self.tx = tx
        self.org_id = org_id
        self._frontier = split_hashes(self.frontier)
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
        """Records a change of key, policy or webhook."""
        self.outdate_caches()
        return self.append(kind, fields)

    def outdate_caches(self) -> None:
        # The version is random, so that a version which was rolled back is never met again.
        self.config_version = secrets.randbits(63)

    def cached(self, load: Callable[[Tx, int], T]) -> T:
        """Returns `load(tx, org_id)`, which runs again only after `outdate_caches` on any node."""
        return self.tx.cached(load, self.org_id, self.config_version)

    def next_object_id(self) -> int:
        self.last_object_id += 1
        return self.last_object_id

    def follow_timeline(self) -> None:
        """After a failover, this runs before any other work for the org."""
        if self.timeline is not None:
            if self.tx.node.after_failover is None:
                return  # This is an admin's command, which leaves the failover to a server.
            self.tx.node.after_failover(self)
        self.timeline = self.tx.timeline

    def _save(self) -> None:
        self.frontier = b"".join(self._frontier)
        if (current := attrgetter(*_COLUMNS)(self)) != self._stored:
            self.tx.run(_SAVE_HEAD, *current, self.org_id)


_COLUMNS = tuple(Head.__annotations__)
_READ_HEAD = f"SELECT {', '.join(_COLUMNS)} FROM heads WHERE org_id = ?"
_SAVE_HEAD = f"UPDATE heads SET {' = ?, '.join(_COLUMNS)} = ? WHERE org_id = ?"


def lock(tx: Tx, org_id: int) -> Head:
    """Every write starts here, since nothing that is read before the lock can be relied on."""
    if org_id not in tx.heads:
        head = tx.heads[org_id] = Head(tx, org_id)
        if tx.timeline not in (None, head.timeline):
            head.follow_timeline()
    return tx.heads[org_id]


def create_ledger(tx: Tx, org_id: int, slug: str) -> Head:
    start = (org_id - 1) * _IDS_PER_ORG
    tx.run(
        "INSERT INTO heads (org_id, size, frontier, config_version, last_action_id, last_event_id, "
        "last_object_id) VALUES (?, 0, ?, 0, ?, ?, ?)",
        *(org_id, b"", start, start, start),
    )
    sealed = tx.sealer.seal(new_key(), SIGNING_KEY_PURPOSE)  # Any 32 bytes are an Ed25519 key.
    tx.run("INSERT INTO ledger_keys VALUES (?, ?, ?)", org_id, new_origin(slug), sealed)
    return lock(tx, org_id)


def new_origin(slug: str) -> str:
    return f"vigil/{slug}/{secrets.token_hex(8)}"


def split_hashes(joined: bytes) -> list[bytes]:
    return [joined[at : at + HASH_SIZE] for at in range(0, len(joined), HASH_SIZE)]

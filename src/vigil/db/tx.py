"""A transaction, as use cases see it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from vigil.db.engine import Bulk, Connection, Params, Row
from vigil.db.sealing import Sealer

if TYPE_CHECKING:  # A transaction only carries these. Their own packages make and use them.
    from vigil.ledger.store import Head
    from vigil.webhooks.outbox.changes import Lanes, OutboxChanges

T = TypeVar("T")

# A commit takes on no more requests once it has written this many rows, or KiB.
_FULL_LOAD = 5000


@dataclass
class Node:
    """What this process keeps between transactions. A rollback does not undo it."""

    config_cache: dict[tuple[int, object], tuple[int, Any]] = field(default_factory=dict)
    # A server sets these two when it starts. An admin's command runs without them.
    lanes: "Lanes | None" = None
    after_failover: Callable[["Head"], None] | None = None


class Tx:
    def __init__(self, connection: Connection, sealer: Sealer, node: Node, write: bool) -> None:
        self.began = time.monotonic()  # This is taken just before `now`.
        self.now = connection.begin(write=write)
        self.sealer = sealer
        self.node = node
        self.heads: dict[int, Head] = {}  # of the orgs that this transaction has locked
        self.outbox: OutboxChanges | None = None
        self.load = 0
        self.announcements: list[object] = []
        self.before_org_lock: Callable[[int], None] = lambda _org_id: None
        self._connection = connection
        self._deferred: dict[Bulk, list[Params]] = {}
        self._closing: list[Callable[[], None]] = []

    @property
    def full(self) -> bool:
        return self.load >= _FULL_LOAD

    @property
    def timeline(self) -> int | None:
        return self._connection.timeline

    def run(self, sql: str, *params: Any) -> None:
        self._flush()
        self._connection.run(sql, params)

    def all(self, sql: str, *params: Any) -> list[Row]:
        self._flush()
        return self._connection.query(sql, params)

    def one(self, sql: str, *params: Any) -> Row | None:
        return next(iter(self.all(sql, *params)), None)

    def value(self, sql: str, *params: Any) -> Any:
        """Returns the first column of the first row, or None."""
        row = self.one(sql, *params)
        return row[0] if row else None

    def lock_row(self, sql: str, *params: Any) -> Row:
        """Brings `now` up to date, so that nothing outlives its expiry by waiting for the lock."""
        self._flush()
        self.began = time.monotonic()
        row, self.now = self._connection.lock_row(sql, params)
        return row

    def bulk(self, statement: Bulk, rows: Sequence[Params], *params: Any) -> list[Row]:
        if not rows:
            return []
        self._flush()
        return self._connection.bulk(statement, rows, params)

    def defer(self, statement: Bulk, row: Params) -> None:
        """Adds a row to a statement that runs before the next query or the commit.

        Statements that wait together never share a table, so their order cannot matter.
        """
        if statement not in self._deferred:
            if any(statement.tables & waiting.tables for waiting in self._deferred):
                self._flush()
            self._deferred[statement] = []
        self._deferred[statement].append(row)

    def cached(self, load: Callable[["Tx", int], T], org_id: int, config_version: int) -> T:
        """Returns `load(tx, org_id)`, which runs again only when the version has changed."""
        found = self.node.config_cache.get((org_id, load))
        if found is None or found[0] != config_version:
            found = self.node.config_cache[org_id, load] = (config_version, load(self, org_id))
        value: T = found[1]
        return value

    def before_commit(self, step: Callable[[], None]) -> None:
        self._closing.append(step)

    def notify(self, announcement: object) -> None:
        """Tells this process's listeners for that class, once the commit is on disk."""
        self.announcements.append(announcement)

    def finish(self) -> None:
        """Runs everything that is left, except the commit itself."""
        while self._closing:
            self._closing.pop()()
        self._flush()
        self.heads.clear()  # They refer back here, and a cycle is freed late.

    def _flush(self) -> None:
        while self._deferred:
            statement = next(iter(self._deferred))
            self._connection.bulk(statement, self._deferred.pop(statement), ())

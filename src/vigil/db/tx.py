"""A transaction, as use cases see it."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from vigil.db.engine import Bulk, Connection, Params, Row
from vigil.db.sealing import Sealer

T = TypeVar("T")

# Rows, or KiB, after which a commit takes on no more requests.
_FULL_LOAD = 5000


class Registry:
    """One instance of each class that is asked for."""

    def __init__(self) -> None:
        self._instances: dict[type, Any] = {}

    def __getitem__(self, kind: type[T]) -> T:
        if kind not in self._instances:
            self._instances[kind] = kind()
        instance: T = self._instances[kind]
        return instance


class Tx:
    def __init__(
        self, connection: Connection, sealer: Sealer, shared: Registry, write: bool
    ) -> None:
        self.began = time.monotonic()  # just before `now` was read
        self.now = connection.begin(write=write)
        self.sealer = sealer
        self.shared = shared  # lives as long as the process, and is not rolled back
        self.local = Registry()
        self.load = 0
        self.notices: list[object] = []
        self.before_org_lock: Callable[[int], None] = lambda _org_id: None
        self._connection = connection
        self._deferred: defaultdict[Bulk, list[Params]] = defaultdict(list)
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
        """The first column of the first row, or None."""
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
        """Adds a row to one statement, which runs before the next query or the commit."""
        self._deferred[statement].append(row)

    def before_commit(self, step: Callable[[], None]) -> None:
        self._closing.append(step)

    def notify(self, notice: object) -> None:
        """Tells this process's listeners for the notice's class, once the commit is on disk."""
        self.notices.append(notice)

    def finish(self) -> None:
        """Runs all that is left but the commit itself."""
        while self._closing:
            self._closing.pop()()
        self._flush()
        self.local = Registry()  # its objects refer back here; a cycle would wait for the collector

    def _flush(self) -> None:
        while self._deferred:
            statement = next(iter(self._deferred))
            self._connection.bulk(statement, self._deferred.pop(statement), ())

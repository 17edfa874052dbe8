"""What SQLite and PostgreSQL each provide. SQL is written once, with `?` placeholders."""

import re
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Protocol

from vigil.errors import Unavailable

Row = tuple[Any, ...]
Params = Sequence[Any]

WHOLE_BATCH = "SELECT * FROM batch"


class Busy(Unavailable):
    """Someone else holds a lock. The transaction has certainly not been committed."""

    org_id = 0  # whose work met the lock, where that is known

    def __init__(self, detail: object) -> None:
        super().__init__("the database is locked by someone else", detail)


class Bulk:
    """A statement over many rows at once, which it reads from a table named `batch`.

    `columns` is like "org_id bigint, name text, data bytea". An engine may run the statement in
    several parts, so it must treat each row by itself.
    """

    def __init__(self, columns: str, sql: str) -> None:
        self.types = dict(column.split() for column in columns.split(","))
        self.names = ", ".join(self.types)
        self.sql = sql
        self.tables = set(re.findall(r"\b(?:INTO|UPDATE|FROM|JOIN) (?!batch\b)([a-z_]+)", sql))
        self.returns_rows = sql.startswith("SELECT") or "RETURNING" in sql

    def rows_of(self, org_id: int, records: Iterable[object]) -> list[Params]:
        """The first column is the org's id, and each other is the attribute of the same name."""
        _, *names = self.types
        return [(org_id, *attrgetter(*names)(record)) for record in records]


def insert_into(table: str, columns: str, on_conflict: str = "") -> Bulk:
    names = Bulk(columns, "").names
    return Bulk(columns, f"INSERT INTO {table} ({names}) {WHOLE_BATCH} {on_conflict}")


def upsert_into(table: str, columns: str, *, key: str) -> Bulk:
    """Inserts each row, or replaces the one that has the same `key` columns."""
    others = [name for name in Bulk(columns, "").types if name not in key.split(", ")]
    changes = ", ".join(f"{name} = excluded.{name}" for name in others)
    return insert_into(table, columns, f"ON CONFLICT ({key}) DO UPDATE SET {changes}")


class Connection(Protocol):
    """Used by one thread at a time. Raises `Unavailable` when the database is at fault."""

    timeline: int | None  # PostgreSQL's, as of the last `lock_row`; each failover starts a new one

    def begin(self, *, write: bool) -> int:
        """Returns the time: the database's for a read, while a write gets that with its lock."""

    def query(self, sql: str, params: Params) -> list[Row]: ...

    def run(self, sql: str, params: Params) -> None:
        """In order, but perhaps not before the next query or the commit, which reports a fault."""

    def bulk(self, statement: Bulk, rows: Sequence[Params], params: Params) -> list[Row]: ...

    def lock_row(self, sql: str, params: Params) -> tuple[Row, int]:
        """The one row that `sql` selects, locked, and the database's time after the wait."""

    def lock_schema(self) -> bool:
        """Keeps other migrators out until the commit; true if VIGIL's tables exist."""

    def script(self, ddl: str) -> None: ...

    def commit(self) -> None: ...

    def rollback(self) -> None:
        """Never fails."""

    def needs_upkeep(self) -> bool: ...

    def upkeep(self) -> None:
        """Slow work between write transactions. Never fails."""

    def interrupt_if_hung(self) -> bool:
        """From any thread: makes a request that the database has not answered for long fail."""

    def distrust(self) -> None:
        """From any thread: the next transaction is to begin on a new connection."""

    def close(self) -> None: ...


class Engine(Protocol):
    name: str
    in_process: bool

    def connect(self, lock_seconds: float = 10) -> Connection:
        """The database is first reached by `begin`. A longer wait for a lock raises `Busy`."""

    def check_files(self) -> None:
        """After a commit: raises `Unavailable` if the next start would not find it."""

    def room(self) -> float:
        """How many bytes ordinary writes may still take. The rest of the disk is a reserve."""

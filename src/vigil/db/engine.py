"""What SQLite and PostgreSQL each provide. SQL is written once, with `?` placeholders."""

import math
import re
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Protocol

from vigil.errors import Unavailable

Row = tuple[Any, ...]
Params = Sequence[Any]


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
    # Without a WHERE, SQLite would read the ON of ON CONFLICT as a join's.
    select = "SELECT * FROM batch WHERE true"
    return Bulk(columns, f"INSERT INTO {table} ({names}) {select} {on_conflict}")


def upsert_into(table: str, columns: str, *, key: str) -> Bulk:
    """Inserts each row, or replaces the one that has the same `key` columns."""
    others = [name for name in Bulk(columns, "").types if name not in key.split(", ")]
    changes = ", ".join(f"{name} = excluded.{name}" for name in others)
    return insert_into(table, columns, f"ON CONFLICT ({key}) DO UPDATE SET {changes}")


class Connection(Protocol):
    """One thread uses it at a time. It raises `Unavailable` when the database is at fault."""

    timeline: int | None = None  # PostgreSQL starts a new one at each failover.

    def begin(self, *, write: bool) -> int:
        """Returns the time. A read gets the database's now, and a write with its first lock."""

    def query(self, sql: str, params: Params) -> list[Row]: ...

    def run(self, sql: str, params: Params) -> None:
        """Runs in order, but may wait for the next query or the commit, which reports a fault."""
        self.query(sql, params)

    def bulk(self, statement: Bulk, rows: Sequence[Params], params: Params) -> list[Row]: ...

    def lock_row(self, sql: str, params: Params) -> tuple[Row, int]:
        """Locks the one row that `sql` selects. Returns it, and the time after the wait."""

    def lock_schema(self) -> bool:
        """Keeps other migrators out until the commit, and says whether VIGIL's tables exist."""

    def script(self, ddl: str) -> None: ...

    def commit(self) -> None: ...

    def rollback(self) -> None:
        """This never fails."""

    def needs_upkeep(self) -> bool:
        return False

    def upkeep(self) -> None:
        """Does slow work between write transactions, and never fails."""
        return

    def interrupt_if_hung(self) -> bool:
        """Fails a request that has had no answer for long. Any thread may call this."""
        return False

    def distrust(self) -> None:
        """Makes the next transaction begin on a new connection. Any thread may call this."""
        return

    def close(self) -> None: ...


class Engine(Protocol):
    in_process: bool

    def connect(self, lock_seconds: float = 10) -> Connection:
        """The database is first reached by `begin`. A longer wait for a lock raises `Busy`."""

    def check_files(self) -> None:
        """Raises `Unavailable` if the next start would not find the last commit."""
        return

    def room(self) -> float:
        """Says how many bytes ordinary writes may take. The rest of the disk is a reserve."""
        return math.inf

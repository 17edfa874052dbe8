"""The one-machine engine."""

import fcntl
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path

import apsw

from vigil.db.engine import Bulk, Busy, Connection, Params, Row
from vigil.db.identity import FileIdentity
from vigil.db.sealing import MASTER_KEY_FILE
from vigil.errors import Conflict, Invalid, Unavailable
from vigil.times import Clock

DATABASE_FILE = "vigil.db"

# This much is kept free for urgent writes, and for recording the deliveries of accepted events.
_RESERVED_BYTES = 32 * 2**20
_MOST_ROWS = 256
# Rarer checkpoints are slightly faster, but the log would then outgrow the reserve.
_CHECKPOINT_PAGES = 4000
_STARVED_PAGES = 32_000
_TYPES = {"bytea": "blob", "uuid": "text"}
_STORAGE_FAULTS = (
    apsw.CantOpenError,
    apsw.CorruptError,
    apsw.FullError,
    apsw.IOError,
    apsw.NotADBError,
    apsw.ReadOnlyError,
)


class Sqlite:
    in_process = True

    def __init__(self, data_dir: Path, clock: Clock) -> None:
        self.path = data_dir / DATABASE_FILE
        self.key_file = data_dir / MASTER_KEY_FILE
        self._clock = clock
        self._identity = FileIdentity(self.path)
        try:
            if not self.path.exists():
                data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not any(data_dir.iterdir()):  # a folder with other things in it is not ours
                    data_dir.chmod(0o700)
                self.path.touch(mode=0o600)
            self.path.with_suffix(".lock").touch(mode=0o600)
        except OSError as error:
            raise Invalid(f"--data-dir: cannot use {data_dir}: {error.strerror}") from None

    def connect(self, lock_seconds: float = 10) -> "SqliteConnection":
        return SqliteConnection(self.path, self._clock, self._identity, lock_seconds)

    def check_files(self) -> None:
        self._identity.check()

    def room(self) -> float:
        try:
            return shutil.disk_usage(self.path).free - _RESERVED_BYTES
        except OSError as error:
            raise Unavailable("the database's file is missing", error) from None

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """The one server that may use this file holds this lock."""
        with self.path.with_suffix(".lock").open("w") as lock, ExitStack() as stack:
            # The lock file can be deleted, so the folder is locked too.
            folder = os.open(self.path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(
                    f"another VIGIL server is using {self.path}; stop it first "
                    "(several nodes need PostgreSQL: see --database-url)"
                ) from None
            yield


class SqliteConnection(Connection):
    def __init__(
        self, path: Path, clock: Clock, identity: FileIdentity, lock_seconds: float
    ) -> None:
        self._path = path
        self._clock = clock
        self._identity = identity
        self._busy_ms = int(lock_seconds * 1000)
        self._opened: apsw.Connection | None = None
        self._log_pages = 0
        self._next_log_reset = 0.0

    def begin(self, *, write: bool) -> int:
        try:
            self._identity.check()
        except Unavailable:
            if write and self._opened:  # Only this connection can still save a deleted log.
                with suppress(Unavailable):
                    self.query("PRAGMA wal_checkpoint(PASSIVE)", ())
            raise
        self.query("BEGIN IMMEDIATE" if write else "BEGIN", ())
        return self._clock.now()

    def query(self, sql: str, params: Params) -> list[Row]:
        try:
            return (self._opened or self._open()).execute(sql, params).fetchall()
        except apsw.BusyError:
            raise Busy(f"another program holds the lock on {self._path}") from None
        except _STORAGE_FAULTS as error:
            raise Unavailable(f"the database cannot be used: {error}") from error

    def bulk(self, statement: Bulk, rows: Sequence[Params], params: Params) -> list[Row]:
        found: list[Row] = []
        done = 0
        while done < len(rows):
            # Counts are powers of two, so that a few prepared statements serve every size.
            count = min(_MOST_ROWS, 1 << (len(rows) - done).bit_length() - 1)
            values = [*chain.from_iterable(rows[done : done + count]), *params]
            found += self.query(_with_values(statement, count), values)
            done += count
        return found

    def lock_row(self, sql: str, params: Params) -> tuple[Row, int]:
        [row] = self.query(sql, params)  # BEGIN IMMEDIATE has shut out every other writer
        return row, self._clock.now()

    def lock_schema(self) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_schema WHERE name = 'vigil_meta'", ()))

    def script(self, ddl: str) -> None:
        ddl = re.sub(r"/\* sqlite: (.*?) \*/", r"\1", ddl)
        self.query(re.sub(r"\b(bytea|uuid)\b", lambda name: _TYPES[name[0]], ddl), ())

    def commit(self) -> None:
        self.query("COMMIT", ())

    def rollback(self) -> None:
        if self._opened and self._opened.in_transaction:
            try:
                self._opened.execute("ROLLBACK")
            except apsw.Error:
                self.close()

    def close(self) -> None:
        if self._opened:
            self._identity.note_closed(self)
            self._opened.close(True)
            self._opened = None

    def _open(self) -> apsw.Connection:
        connection = apsw.Connection(
            str(self._path), flags=apsw.SQLITE_OPEN_READWRITE, statementcachesize=256
        )
        connection.set_busy_timeout(self._busy_ms)
        connection.pragma("journal_mode", "wal")
        connection.pragma("synchronous", "full")
        connection.pragma("fullfsync", "on")  # macOS does not reach the disk without it
        connection.pragma("secure_delete", "fast")
        connection.pragma("temp_store", "memory")
        connection.pragma("journal_size_limit", 64 * 2**20)
        # The hook replaces the automatic checkpoint, which would delay a commit's answers.
        connection.set_wal_hook(self._note_log_size)
        connection.pragma("schema_version")  # This read makes sure that the log exists.
        self._identity.note_opened(self)
        self._opened = connection
        return connection

    def _note_log_size(self, _connection: apsw.Connection, _name: str, pages: int) -> int:
        self._log_pages = pages
        return apsw.SQLITE_OK

    def needs_upkeep(self) -> bool:
        return self._log_pages >= _CHECKPOINT_PAGES

    def upkeep(self) -> None:
        pages, self._log_pages = self._log_pages, 0
        with suppress(Unavailable):  # the write that follows reports a lasting fault
            self.query("PRAGMA wal_checkpoint(PASSIVE)", ())
            if pages >= _STARVED_PAGES and time.monotonic() >= self._next_log_reset:
                # Overlapping readers keep the log from starting over; wait briefly for them.
                self._next_log_reset = time.monotonic() + 5
                self.query(
                    "PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(RESTART);"
                    f"PRAGMA busy_timeout = {self._busy_ms}",
                    (),
                )


@lru_cache(maxsize=512)
def _with_values(statement: Bulk, count: int) -> str:
    row = f"({','.join('?' * len(statement.types))})"
    values = f"VALUES {','.join([row] * count)}"
    # Any error rolls the whole transaction back, so no statement needs a journal of its own.
    sql = re.sub(r"^(INSERT|UPDATE) ", r"\1 OR FAIL ", statement.sql)
    return f"WITH batch({statement.names}) AS ({values}) {sql}"

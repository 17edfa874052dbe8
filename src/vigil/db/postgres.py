"""The many-node engine. It keeps no session state, so PgBouncer's transaction mode works."""

import logging
import math
import os
import re
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import msgspec
import psycopg
from psycopg import errors
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import ExecStatus
from psycopg.types.string import TextLoader

from vigil.db.engine import Bulk, Busy, Connection, Engine, Params, Row
from vigil.errors import Invalid, Refusal, Unavailable
from vigil.times import Clock

log = logging.getLogger("vigil.db")

_CONNECTION_DEFAULTS = {
    "target_session_attrs": "read-write",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
_MOST_UNSENT_BYTES = 4 * 2**20
_LOST = "the connection to the database was lost"
_NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
_HUNG_SECONDS = 10
_STANDBY = "the database is a standby, or read-only"
# The timeline is the first eight digits of a log file's name.
_TIMELINE = "left(pg_walfile_name(pg_current_wal_lsn()), 8)"
# A service such as Aurora refuses those functions with one of these classes of SQLSTATE.
_WITHHELD = ("0A", "42", "55", "XX")
_SCHEMA_LOCK = 0x564947494C  # "VIGIL"

# Every statement is meant to use an index, whatever the statistics say of a queue just emptied.
_START = f"""
SELECT {_NOW}, pg_is_in_recovery(),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('jit', 'off', true), set_config('lock_timeout', '%d', true)
"""
_BEGIN_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_START}".encode()
# The two limits free the locks of a node that froze, between statements or in mid-reply.
# A commit must reach the disk even where the cluster's default says that it need not.
_BEGIN_WRITE = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_START},
    set_config('idle_in_transaction_session_timeout', '5s', true),
    set_config('tcp_user_timeout', '5s', true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
""".encode()
_DATABASE_FAULTS = (psycopg.OperationalError, psycopg.InternalError, errors.InsufficientPrivilege)


class Postgres(Engine):
    in_process = False

    def __init__(self, url: str, clock: Clock, program: str = "vigil") -> None:
        try:
            given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        except psycopg.ProgrammingError:  # its message quotes the URL, password included
            raise Invalid(
                "--database-url: write it like postgresql://user:password@host:5432/database"
            ) from None
        options = (
            _CONNECTION_DEFAULTS | given | {"client_encoding": "utf8", "application_name": program}
        )
        self.conninfo = psycopg.conninfo.make_conninfo("", **options)
        self._clock = clock

    def connect(self, lock_seconds: float = 10) -> "PostgresConnection":
        return PostgresConnection(self.conninfo, self._clock, lock_seconds)


class PostgresConnection(Connection):
    """Statements whose rows nobody needs travel with the next query or the commit.

    Each trip is one blocking libpq call. psycopg's cursors let go of the interpreter several
    times a statement, and under load each time costs a wait for the event loop.
    """

    def __init__(self, conninfo: str, clock: Clock, lock_seconds: float) -> None:
        self._conninfo = conninfo
        self._begin_read = _BEGIN_READ % (lock_seconds * 1000)
        self._begin_write = _BEGIN_WRITE % (lock_seconds * 1000)
        self._timeline_sql = "NULL"
        # libpq's own descriptor may be closed and reused at any time, so this is a duplicate.
        self._socket: socket.socket | None = None
        self._socket_lock = threading.Lock()
        self._asked_at = math.inf  # while a request is unanswered
        self._distrusted = False
        self._clock = clock
        self._opened: psycopg.Connection[Row] | None = None
        self._adapter = Transformer()
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._write_unbegun = False

    def begin(self, *, write: bool) -> int:
        """A write begins in the same trip as its lock, which also brings the database's time."""
        if self._opened is None or self._distrusted:
            self._open()
        self._write_unbegun = write
        if write:
            return self._clock.now()
        [(now, in_recovery, *_)] = self._first_trip(self._begin_read)
        if in_recovery:  # a pooler can lead an open connection to another server
            self.close()
            raise Unavailable(_STANDBY)
        return int(now) + self._clock.offset

    def query(self, sql: str, params: Params) -> list[Row]:
        return self._trip(self._bound(sql, params))

    def run(self, sql: str, params: Params) -> None:
        self._unsent.append(self._bound(sql, params))
        self._unsent_bytes += len(self._unsent[-1])
        if self._unsent_bytes > _MOST_UNSENT_BYTES:
            self._trip(b"")

    def bulk(self, statement: Bulk, rows: Sequence[Params], params: Params) -> list[Row]:
        bound = (_with_json(statement), (msgspec.json.encode(rows).decode(), *params))
        if statement.returns_rows:
            return self.query(*bound)
        self.run(*bound)
        return []

    def lock_row(self, sql: str, params: Params) -> tuple[Row, int]:
        locking = self._bound(
            f"SELECT *, {_NOW}, {self._timeline_sql} FROM ({sql} FOR UPDATE) locked", params
        )
        if self._write_unbegun and not self._unsent:
            self._write_unbegun = False
            [row] = self._first_trip(b"%b;%b" % (self._begin_write, locking))
        else:
            [row] = self._trip(locking)
        *columns, now, timeline = row
        self.timeline = timeline and int(timeline, 16)
        return tuple(columns), now + self._clock.offset

    def lock_schema(self) -> bool:
        self.run(f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})", ())
        # The catalog is read as a table: a cached look-up could miss what the lock waited for.
        [(exists, encoding)] = self._trip(
            b"SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'vigil_meta' "
            b"AND schemaname = ANY(current_schemas(false))), current_setting('server_encoding')"
        )
        if not exists and encoding != "UTF8":
            raise Invalid(
                f"--database-url: this database's encoding is {encoding}, and VIGIL needs UTF8; "
                "make one with CREATE DATABASE vigil ENCODING 'UTF8' TEMPLATE template0"
            )
        return bool(exists)

    def script(self, ddl: str) -> None:
        [(role, schema, path, may_create)] = self._trip(
            b"SELECT quote_ident(current_user), quote_ident(current_schema()), "
            b"current_setting('search_path'), has_schema_privilege(current_schema(), 'CREATE')"
        )
        if schema is None:
            raise Invalid(
                f"--database-url: no schema in the search_path ({path}) exists and is open to "
                f"the role {role}; create one with CREATE SCHEMA name AUTHORIZATION {role}"
            )
        if not may_create:
            raise Invalid(
                f"--database-url: the role {role} may not create tables in the schema {schema}; "
                f"as the database's owner, run GRANT CREATE ON SCHEMA {schema} TO {role}"
            )
        self._trip(re.sub(r"/\* postgres: (.*?) \*/", r"\1", ddl, flags=re.DOTALL).encode())

    def commit(self) -> None:
        self._trip(b"COMMIT")

    def rollback(self) -> None:
        self._unsent, self._unsent_bytes, self._write_unbegun = [], 0, False
        try:
            self._send(b"ROLLBACK")
        except Unavailable:
            self.close()

    def interrupt_if_hung(self) -> bool:
        with self._socket_lock:
            if self._socket is None or time.monotonic() - self._asked_at < _HUNG_SECONDS:
                return False
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        return True

    def distrust(self) -> None:
        self._distrusted = True

    def close(self) -> None:
        if self._opened:
            self._opened.close()
            self._opened = None
        with self._socket_lock:
            if self._socket:
                self._socket.close()
                self._socket = None

    def _open(self) -> None:
        self.close()
        self._distrusted = False
        try:
            self._opened = psycopg.connect(self._conninfo, autocommit=True)
            self._socket = socket.socket(fileno=os.dup(self._opened.fileno()))
            self._opened.adapters.register_loader("uuid", TextLoader)
            self._adapter = Transformer(self._opened)
            self._find_timeline()
        except (psycopg.Error, OSError) as error:
            self.close()
            raise Unavailable("the database cannot be reached", error) from None
        except Unavailable:
            self.close()
            raise

    def _find_timeline(self) -> None:
        try:
            # On a standby the call fails too, which must not pass for a lack of timelines.
            [(found,)] = self._exchange(
                f"SELECT CASE WHEN NOT pg_is_in_recovery() THEN {_TIMELINE} END".encode()
            )
        except psycopg.Error as error:
            if not (error.sqlstate or "").startswith(_WITHHELD):
                raise
            _warn_of_no_timeline(str(error))
            self.timeline, self._timeline_sql = None, "NULL"
            return
        if found is None:
            raise Unavailable(_STANDBY)
        self.timeline, self._timeline_sql = int(found, 16), _TIMELINE

    def _first_trip(self, message: bytes) -> list[Row]:
        try:
            return self._send(message)
        except Unavailable:
            if self._opened and not self._opened.closed:
                raise
        self._open()  # it was lost before the transaction, so nothing can have been committed
        return self._send(message)

    def _bound(self, sql: str, params: Params) -> bytes:
        """psycopg quotes the values: a message of several statements takes no parameters."""
        try:
            return _template(sql) % tuple(map(self._literal, params))
        except psycopg.OperationalError as error:
            raise Unavailable(_LOST, error) from None

    def _literal(self, value: object) -> bytes:
        return b"NULL" if value is None else self._adapter.as_literal(value)

    def _trip(self, last: bytes) -> list[Row]:
        message = b";".join([*self._unsent, last])
        self._unsent, self._unsent_bytes = [], 0
        if self._write_unbegun:
            self._write_unbegun = False
            self._first_trip(self._begin_write)
        return self._send(message)

    def _send(self, message: bytes) -> list[Row]:
        try:
            return self._exchange(message)
        except psycopg.Error as error:
            if refusal := self._explain(error):
                raise refusal from None
            raise

    def _explain(self, error: psycopg.Error) -> Refusal | None:
        if isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected):
            return Busy(error.diag.message_primary)
        if isinstance(error, errors.ReadOnlySqlTransaction):
            self.close()  # a new connection may lead to the primary
            return Unavailable(_STANDBY, error)
        if error.sqlstate is None or isinstance(error, _DATABASE_FAULTS):
            return Unavailable(f"the database cannot be used ({type(error).__name__})", error)
        if isinstance(error, errors.UntranslatableCharacter) and self._opened:
            encoding = self._opened.info.parameter_status("server_encoding")
            if encoding != "UTF8":
                return Invalid(
                    f"the text has a character that the database's encoding, {encoding}, lacks; "
                    "leave it out, or have the database moved to UTF8"
                )
        return None

    def _exchange(self, message: bytes) -> list[Row]:
        """Returns the rows of the last statement."""
        if self._opened is None:
            raise Unavailable(_LOST)
        self._asked_at = time.monotonic()
        try:
            result = self._opened.pgconn.exec_(message)
        finally:
            self._asked_at = math.inf
        if result.status == ExecStatus.FATAL_ERROR:
            raise errors.error_from_result(result)
        if not result.ntuples:
            return []
        self._adapter.set_pgresult(result)
        return self._adapter.load_rows(0, result.ntuples, tuple)


@lru_cache(maxsize=1)
def _warn_of_no_timeline(cause: str) -> None:
    log.warning(
        "the database does not tell its timeline, so a failover will not void unused releases",
        extra={"fields": {"cause": cause}},
    )


@lru_cache(maxsize=1024)
def _template(sql: str) -> bytes:
    return sql.replace("%", "%%").replace("?", "%b").encode()


@lru_cache(maxsize=256)
def _with_json(statement: Bulk) -> str:
    """One JSON value carries all rows, which costs both sides far less than a value for each.

    Arrays would save 5% to 17% of the time, but text would need a second way of escaping.
    """
    columns = ", ".join(
        f"decode(r->>{place}, 'base64')" if kind == "bytea" else f"(r->>{place})::{kind}"
        for place, kind in enumerate(statement.types.values())
    )
    # As a join, the planner might scan the table instead of looking each key up.
    sql = re.sub(r"IN \((SELECT \w+ FROM batch)\)", r"= ANY(ARRAY(\1))", statement.sql)
    return (
        f"WITH batch({statement.names}) AS "
        f"(SELECT {columns} FROM jsonb_array_elements(?::jsonb) r) {sql}"
    )

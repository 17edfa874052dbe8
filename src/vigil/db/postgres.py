"""The many-node engine. It keeps no session state, so PgBouncer's transaction mode works."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import msgspec
import psycopg
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.types.string import TextLoader

from vigil.db.engine import Bulk, Params, Row
from vigil.errors import Invalid, Unavailable
from vigil.times import Clock

_CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
_MOST_UNSENT_BYTES = 4 * 2**20
_LOST = "the connection to the database was lost"
_NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
_SCHEMA_LOCK = 0x564947494C  # "VIGIL"

# Every statement is meant to use an index, whatever the statistics say of a queue just emptied.
_START = f"""
SELECT {_NOW},
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('jit', 'off', true)
"""
_BEGIN_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_START}".encode()
# The first two limits free the locks of a node that froze, between statements or in mid-reply.
# A commit must reach the disk even where the cluster's default says that it need not.
_BEGIN_WRITE = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_START},
    set_config('idle_in_transaction_session_timeout', '5s', true),
    set_config('tcp_user_timeout', '5s', true), set_config('lock_timeout', '10s', true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
""".encode()
_DATABASE_FAULTS = (psycopg.OperationalError, psycopg.InternalError)


class Postgres:
    name = "postgres"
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

    def connect(self) -> "PostgresConnection":
        return PostgresConnection(self.conninfo, self._clock)

    def room(self) -> float:
        return math.inf  # PostgreSQL reports a full disk itself


class PostgresConnection:
    """Statements whose rows nobody needs travel with the next query or the commit.

    Each trip is one blocking libpq call. psycopg's cursors let go of the interpreter several
    times a statement, and under load each time costs a wait for the event loop.
    """

    def __init__(self, conninfo: str, clock: Clock) -> None:
        self._conninfo = conninfo
        self._clock = clock
        self._opened: psycopg.Connection[Row] | None = None
        self._adapter = Transformer()
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._write_unbegun = False

    def begin(self, *, write: bool) -> int:
        """A write begins in the same trip as its lock, which also brings the database's time."""
        if self._opened is None:
            self._open()
        self._write_unbegun = write
        if write:
            return self._clock.now()
        now: int = self._first_trip(_BEGIN_READ)[0][0]
        return now + self._clock.offset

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
        locking = self._bound(f"SELECT *, {_NOW} FROM ({sql} FOR UPDATE) locked", params)
        if self._write_unbegun and not self._unsent:
            self._write_unbegun = False
            [row] = self._first_trip(b"%b;%b" % (_BEGIN_WRITE, locking))
        else:
            [row] = self._trip(locking)
        return row[:-1], row[-1] + self._clock.offset

    def lock_schema(self) -> bool:
        self.run(f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})", ())
        # The catalog is read as a table: a cached look-up could miss what the lock waited for.
        return bool(
            self._trip(
                b"SELECT 1 FROM pg_tables "
                b"WHERE tablename = 'vigil_meta' AND schemaname = ANY(current_schemas(false))"
            )
        )

    def script(self, ddl: str) -> None:
        self._trip(re.sub(r"/\* postgres: (.*?) \*/", r"\1", ddl, flags=re.DOTALL).encode())

    def commit(self) -> None:
        self._trip(b"COMMIT")

    def rollback(self) -> None:
        self._unsent, self._unsent_bytes, self._write_unbegun = [], 0, False
        try:
            self._send(b"ROLLBACK")
        except Unavailable:
            self.close()

    def needs_upkeep(self) -> bool:
        return False

    def upkeep(self) -> None:
        """PostgreSQL does its own."""

    def close(self) -> None:
        if self._opened:
            self._opened.close()
            self._opened = None

    def _open(self) -> None:
        try:
            self._opened = psycopg.connect(self._conninfo, autocommit=True)
        except psycopg.OperationalError as error:
            raise Unavailable("the database cannot be reached") from error
        self._opened.adapters.register_loader("uuid", TextLoader)
        self._adapter = Transformer(self._opened)

    def _first_trip(self, message: bytes) -> list[Row]:
        try:
            return self._send(message)
        except Unavailable:
            if self._opened and not self._opened.closed:
                raise
        self.close()  # it died while idle, and nothing can have been committed
        self._open()
        return self._send(message)

    def _bound(self, sql: str, params: Params) -> bytes:
        """psycopg quotes the values: a message of several statements takes no parameters."""
        try:
            return _template(sql) % tuple(map(self._literal, params))
        except psycopg.OperationalError as error:
            raise Unavailable(_LOST) from error

    def _literal(self, value: object) -> bytes:
        return b"NULL" if value is None else self._adapter.as_literal(value)

    def _trip(self, last: bytes) -> list[Row]:
        message = b";".join([*self._unsent, last])
        self._unsent, self._unsent_bytes = [], 0
        if self._write_unbegun:
            self._write_unbegun = False
            self._first_trip(_BEGIN_WRITE)
        return self._send(message)

    def _send(self, message: bytes) -> list[Row]:
        """Returns the rows of the last statement."""
        if self._opened is None:
            raise Unavailable(_LOST)
        try:
            result = self._opened.pgconn.exec_(message)
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
        except psycopg.Error as error:
            if error.sqlstate is None or isinstance(error, _DATABASE_FAULTS):
                name = type(error).__name__
                raise Unavailable(f"the database cannot be used ({name})") from error
            raise
        if not result.ntuples:
            return []
        self._adapter.set_pgresult(result)
        return self._adapter.load_rows(0, result.ntuples, tuple)


@lru_cache(maxsize=1024)
def _template(sql: str) -> bytes:
    return sql.replace("%", "%%").replace("?", "%b").encode()


@lru_cache(maxsize=256)
def _with_json(statement: Bulk) -> str:
    """One JSON value carries all rows: far cheaper, on both sides, than one value each."""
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

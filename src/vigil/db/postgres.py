"""The many-node engine. It keeps no session state, so PgBouncer's transaction mode works."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import TextLoader

from vigil.db.engine import Bulk, Params, Row
from vigil.errors import Invalid, Unavailable
from vigil.times import Clock

_CONNECTION_DEFAULTS = {
    "application_name": "vigil",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
_SCHEMA_LOCK = 0x564947494C  # "VIGIL"

# Every statement is meant to use an index, whatever the statistics say of a queue just emptied.
_START = """
SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint,
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('jit', 'off', true)
"""
_BEGIN_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_START}"
# The idle limit frees the locks of a node that froze. A commit must reach the disk even where
# the cluster's default says that it need not.
_BEGIN_WRITE = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_START},
    set_config('idle_in_transaction_session_timeout', '5s', true),
    set_config('lock_timeout', '10s', true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
_DATABASE_FAULTS = (psycopg.OperationalError, psycopg.InternalError, psycopg.InterfaceError)


class Postgres:
    name = "postgres"
    for_update = "FOR UPDATE"
    in_process = False

    def __init__(self, url: str, clock: Clock) -> None:
        try:
            given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        except psycopg.ProgrammingError:  # its message quotes the URL, password included
            raise Invalid(
                "--database-url: write it like postgresql://user:password@host:5432/database"
            ) from None
        self.conninfo = psycopg.conninfo.make_conninfo("", **(_CONNECTION_DEFAULTS | given))
        self._clock = clock

    def connect(self) -> "PostgresConnection":
        return PostgresConnection(self.conninfo, self._clock)

    def check_room(self) -> None:
        """PostgreSQL reports a full disk itself."""


class PostgresConnection:
    def __init__(self, conninfo: str, clock: Clock) -> None:
        self._conninfo = conninfo
        self._clock = clock
        self._cursor: psycopg.RawCursor[Row] | None = None

    def begin(self, *, write: bool) -> int:
        if self._cursor:
            with suppress(Unavailable):  # the connection died while idle, and nothing has run yet
                return self._start(write)
            self.close()
        self._open()
        return self._start(write)

    def query(self, sql: str, params: Params) -> list[Row]:
        return self._run(_numbered(sql), params)

    def bulk(self, statement: Bulk, rows: Sequence[Params], params: Params) -> list[Row]:
        return self._run(_with_json(statement), (msgspec.json.encode(rows).decode(), *params))

    def lock_schema(self) -> bool:
        self._run(f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})", ())
        # The catalog is read as a table: a cached look-up could miss what the lock waited for.
        return bool(
            self._run(
                "SELECT 1 FROM pg_tables "
                "WHERE tablename = 'vigil_meta' AND schemaname = ANY(current_schemas(false))",
                (),
            )
        )

    def script(self, ddl: str) -> None:
        self._run(re.sub(r"/\* postgres: (.*?) \*/", r"\1", ddl, flags=re.DOTALL), ())

    def commit(self) -> None:
        self._run("COMMIT", ())

    def rollback(self) -> None:
        try:
            self._run("ROLLBACK", ())
        except Unavailable:
            self.close()

    def needs_upkeep(self) -> bool:
        return False

    def upkeep(self) -> None:
        """PostgreSQL does its own."""

    def close(self) -> None:
        if self._cursor:
            self._cursor.connection.close()
            self._cursor = None

    def _open(self) -> None:
        try:
            connection = psycopg.connect(self._conninfo, autocommit=True, prepare_threshold=None)
        except psycopg.OperationalError as error:
            raise Unavailable("the database cannot be reached") from error
        connection.adapters.register_loader("uuid", TextLoader)
        self._cursor = psycopg.RawCursor(connection)

    def _start(self, write: bool) -> int:
        now: int = self._run(_BEGIN_WRITE if write else _BEGIN_READ, ())[0][0]
        return now + self._clock.offset

    def _run(self, sql: str, params: Params) -> list[Row]:
        """Returns the rows of the last statement."""
        if self._cursor is None:
            raise Unavailable("the connection to the database was lost")
        try:
            cursor = self._cursor.execute(sql.encode(), params or None)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.pgresult and cursor.pgresult.ntuples else []
        except _DATABASE_FAULTS as error:
            raise Unavailable(f"the database cannot be used ({type(error).__name__})") from error


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


@lru_cache(maxsize=256)
def _with_json(statement: Bulk) -> str:
    """One JSON parameter carries all rows: far cheaper, on both sides, than one per value."""
    columns = ", ".join(
        f"decode(r->>{place}, 'base64')" if kind == "bytea" else f"(r->>{place})::{kind}"
        for place, kind in enumerate(statement.types.values())
    )
    # As a join, the planner might scan the table instead of looking each key up.
    sql = re.sub(r"IN \((SELECT \w+ FROM batch)\)", r"= ANY(ARRAY(\1))", statement.sql)
    return _numbered(
        f"WITH batch({statement.names}) AS "
        f"(SELECT {columns} FROM jsonb_array_elements(?::jsonb) r) {sql}"
    )

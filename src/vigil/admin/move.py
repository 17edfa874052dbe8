"""Moves a SQLite database, whole, into an empty PostgreSQL one.

Two live copies would each allow the same release. So the move is three commits, and whichever
of them or of their answers is lost, at most one copy can be served:

1. PostgreSQL gets the rows, marked as unfinished. SQLite can still be served.
2. SQLite is retired. Both marks name the same random copy, and neither database can be served.
3. PostgreSQL's mark is taken off.
"""

import base64
import secrets
from contextlib import closing
from typing import Any

import apsw

from vigil.admin.access import Place, servers_stopped
from vigil.admin.backup import Progress
from vigil.db.sqlite import Sqlite
from vigil.db.store import Store, choose_engine, master_keys, open_store
from vigil.errors import Conflict, Unavailable
from vigil.times import Clock

COPIED = "was copied to PostgreSQL"
UNFINISHED = "is unfinished until `vigil admin copy-to-postgres` has run again"

_ROWS_A_STEP = 10_000
_FIRST_ORIGIN = "SELECT origin FROM ledger_keys ORDER BY org_id LIMIT 1"


def copy_to_postgres(source: Place, database_url: str, progress: Progress) -> None:
    engine = source.engine()
    target = choose_engine(source.data_dir, database_url, Clock(), "vigil-admin")
    assert isinstance(engine, Sqlite)
    with servers_stopped(engine):
        store = source.open(even_retired=True)
        master_key = base64.b64encode(master_keys(engine, source.master_key)[0]).decode()
        # The write lock keeps other admin commands from changing what has been copied.
        with store.direct(write=True) as tx:
            mark, origin = tx.value("SELECT retired FROM vigil_meta"), tx.value(_FIRST_ORIGIN)
            if mark and not mark.startswith(COPIED):
                raise Conflict(f"this database {mark}; to use it, run `vigil admin restore`")
            if not mark:
                copy_name = f" (copy {secrets.token_hex(6)})"
                open_store(target, master_key, even_retired=True)
                with closing(apsw.Connection(str(engine.path))) as reader:
                    _copy_tables(reader, database_url, UNFINISHED + copy_name, progress)
                mark = COPIED + copy_name
                tx.run("UPDATE vigil_meta SET retired = ?", mark)
        _finish(Store(target, store.sealer), UNFINISHED + mark.removeprefix(COPIED), origin)


def _finish(target: Store, mark: str, origin: str) -> None:
    try:
        with closing(target.engine.connect()) as connection:
            connection.begin(write=True)
            if connection.lock_schema():
                connection.run("UPDATE vigil_meta SET retired = NULL WHERE retired = ?", (mark,))
                live = connection.query(
                    "SELECT 1 FROM ledger_keys, vigil_meta WHERE origin = ? AND retired IS NULL",
                    (origin,),
                )
                if live:
                    connection.commit()
                    return
    except Unavailable as fault:
        raise Unavailable(
            "everything was copied and SQLite is retired, but PostgreSQL has not confirmed that "
            f"it took over: {fault}. Run this command again to finish"
        ) from None
    raise Conflict(
        "this database was copied to another PostgreSQL database; give that one's --database-url"
    )


def _copy_tables(reader: apsw.Connection, database_url: str, mark: str, progress: Progress) -> None:
    import psycopg

    tables: list[Any] = reader.execute(
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    ).fetchall()
    counts = {table: reader.execute(f"SELECT count(*) FROM {table}").get for (table,) in tables}
    try:
        with (
            psycopg.connect(database_url, prepare_threshold=None, client_encoding="utf8") as writer,
            progress("Rows", sum(counts.values())) as advance,
        ):
            writer.execute("SET LOCAL synchronous_commit = on; LOCK vigil_meta")
            # Only an unfinished copy of this same database may be written over.
            [(found, retired)] = writer.execute(
                f"SELECT ({_FIRST_ORIGIN}), coalesce(retired, '') FROM vigil_meta"
            )
            if found and not (
                retired.startswith(UNFINISHED) and found == reader.execute(_FIRST_ORIGIN).get
            ):
                raise Conflict("the PostgreSQL database is in use already; give an empty one")
            writer.execute(f"TRUNCATE {', '.join(counts)}")
            for table, count in counts.items():
                names = "SELECT group_concat(name, ', ') FROM pragma_table_info(?)"
                columns = reader.execute(names, (table,)).get
                with writer.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                    for done, row in enumerate(reader.execute(f"SELECT {columns} FROM {table}"), 1):
                        copy.write_row(row)
                        if done % _ROWS_A_STEP == 0:
                            advance(_ROWS_A_STEP)
                advance(count % _ROWS_A_STEP)
                writer.execute(f"ANALYZE {table}")
            writer.execute("UPDATE vigil_meta SET retired = %s", (mark,))
    except psycopg.Error as error:
        raise Unavailable(
            f"the copy did not finish: {error.diag.message_primary or error}\n"
            "SQLite is unchanged and can still be served, and whatever reached PostgreSQL cannot. "
            "Run this command again"
        ) from None

"""Moves a SQLite database, whole, into an empty PostgreSQL one."""

import base64
from contextlib import closing

import apsw

from vigil.admin.access import Place, servers_stopped
from vigil.admin.backup import Progress
from vigil.db.sqlite import Sqlite
from vigil.db.store import choose_engine, master_keys, open_store
from vigil.errors import Conflict, Unavailable
from vigil.times import Clock

_ROWS_A_STEP = 10_000


def copy_to_postgres(source: Place, database_url: str, progress: Progress) -> None:
    """One transaction: if it fails, the target stays empty and the source stays in use."""
    engine = source.engine()
    target = choose_engine(source.data_dir, database_url, Clock(), "vigil-admin")
    assert isinstance(engine, Sqlite)
    with servers_stopped(engine):
        store = source.open()
        open_store(target, base64.b64encode(master_keys(engine, source.master_key)[0]).decode())
        with closing(apsw.Connection(str(engine.path))) as reader:
            _copy_tables(reader, database_url, progress)
        with store.direct(write=True) as tx:  # two live copies would each allow a release
            tx.run("UPDATE vigil_meta SET retired = 'was copied to PostgreSQL'")


def _copy_tables(reader: apsw.Connection, database_url: str, progress: Progress) -> None:
    import psycopg

    tables = reader.execute(
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    ).fetchall()
    counts = {table: reader.execute(f"SELECT count(*) FROM {table}").get for (table,) in tables}
    try:
        with (
            psycopg.connect(database_url, prepare_threshold=None, client_encoding="utf8") as writer,
            progress("Rows", sum(counts.values())) as advance,
        ):
            writer.execute("SET LOCAL synchronous_commit = on; LOCK vigil_meta")
            if writer.execute("SELECT 1 FROM orgs").fetchone():
                raise Conflict("the PostgreSQL database is in use already; give an empty one")
            writer.execute("DELETE FROM vigil_meta")
            for table, count in counts.items():
                columns = ", ".join(row[1] for row in reader.execute(f"PRAGMA table_info({table})"))
                with writer.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                    for done, row in enumerate(reader.execute(f"SELECT {columns} FROM {table}"), 1):
                        copy.write_row(row)
                        if done % _ROWS_A_STEP == 0:
                            advance(_ROWS_A_STEP)
                advance(count % _ROWS_A_STEP)
                writer.execute(f"ANALYZE {table}")
    except psycopg.Error as error:
        raise Unavailable(f"nothing was copied: {error.diag.message_primary or error}") from None

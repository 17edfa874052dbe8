"""An opened database: the right engine, today's format, and the keys to what is sealed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from vigil.db import schema, sealing
from vigil.db.engine import Connection, Engine
from vigil.db.sealing import Keyring, Sealer
from vigil.db.sqlite import Sqlite
from vigil.db.tx import Registry, Tx
from vigil.errors import Invalid
from vigil.times import Clock


@dataclass
class Store:
    engine: Engine
    sealer: Sealer
    shared: Registry = field(default_factory=Registry)

    def begin(self, connection: Connection, *, write: bool) -> Tx:
        return Tx(self.engine, connection, self.sealer, self.shared, write)

    @contextmanager
    def transaction(self, connection: Connection, *, write: bool) -> Iterator[Tx]:
        with rolled_back_on_error(connection):
            tx = self.begin(connection, write=write)
            yield tx
            tx.finish()
            connection.commit()

    @contextmanager
    def direct(self, *, write: bool) -> Iterator[Tx]:
        """A transaction on a connection of its own, for code that runs outside a server."""
        with (
            closing(self.engine.connect()) as connection,
            self.transaction(connection, write=write) as tx,
        ):
            yield tx


@contextmanager
def rolled_back_on_error(connection: Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.rollback()
        raise


def choose_engine(data_dir: Path, database_url: str | None, clock: Clock) -> Engine:
    if database_url is None:
        return Sqlite(data_dir, clock)
    try:
        from vigil.db.postgres import Postgres
    except ImportError:
        raise Invalid(
            "--database-url needs the `postgres` extra: in VIGIL's folder, run "
            "pip install '.[postgres]'"
        ) from None
    return Postgres(database_url, clock)


def open_store(engine: Engine, master_key: str | None) -> Store:
    """Creates or migrates the tables. A wrong key or a newer format leaves them untouched."""
    with closing(engine.connect()) as connection:
        connection.begin(write=True)
        stored = schema.stored_format(connection)
        key = _master_key(engine, master_key, generate=stored == 0)
        if stored:
            wrapped = connection.query("SELECT keyring FROM vigil_meta", ())[0][0]
            keyring = sealing.unwrap_keyring(wrapped, key)
        else:
            keyring = Keyring([sealing.new_key()], sealing.new_key())
        schema.migrate(connection, stored)
        if not stored:
            wrapped = sealing.wrap_keyring(keyring, key)
            connection.query("UPDATE vigil_meta SET keyring = ?", (wrapped,))
        connection.commit()
    return Store(engine, Sealer(keyring))


def _master_key(engine: Engine, given: str | None, *, generate: bool) -> bytes:
    if given is not None:
        return sealing.parse_master_key(given, "VIGIL_MASTER_KEY")
    if not isinstance(engine, Sqlite):
        raise Invalid(
            "PostgreSQL needs VIGIL_MASTER_KEY, the same on every node; "
            "for a new database, make one with `openssl rand -base64 32`"
        )
    path = engine.path.with_name(sealing.MASTER_KEY_FILE)
    if not path.exists():
        if not generate:
            raise Invalid(
                f"the master key is missing: set VIGIL_MASTER_KEY, or put {path} back; "
                "the database's secrets cannot be read without it"
            )
        sealing.write_master_key(path, sealing.new_key())
    return sealing.parse_master_key(path.read_bytes(), str(path))

"""An opened database: the right engine, today's format, and the keys to what is sealed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from vigil.db import schema, sealing
from vigil.db.engine import Connection, Engine
from vigil.db.sealing import Keyring, Sealer
from vigil.db.sqlite import Sqlite
from vigil.db.tx import Node, Tx
from vigil.errors import Conflict, Invalid, NotFound, Unavailable
from vigil.times import Clock


@dataclass
class Store:
    engine: Engine
    sealer: Sealer
    node: Node = field(default_factory=Node)

    @contextmanager
    def transaction(self, connection: Connection, *, write: bool) -> Iterator[Tx]:
        with rolled_back_on_error(connection):
            tx = Tx(connection, self.sealer, self.node, write)
            yield tx
            tx.finish()
            connection.commit()
        if write:
            self.engine.check_files()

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


def choose_engine(
    data_dir: Path, database_url: str | None, clock: Clock, program: str = "vigil"
) -> Engine:
    if database_url is None:
        return Sqlite(data_dir, clock)
    try:
        from vigil.db.postgres import Postgres
    except ImportError:
        raise Invalid(
            "--database-url needs the `postgres` extra: in VIGIL's folder, run "
            "pip install '.[postgres]'"
        ) from None
    return Postgres(database_url, clock, program)


def open_store(
    engine: Engine, master_key: str | None, *, create: bool = True, even_retired: bool = False
) -> Store:
    """Creates or migrates the tables. A wrong key or a newer format leaves them untouched."""
    with _cause_shown(), closing(engine.connect()) as connection:
        connection.begin(write=True)
        stored = schema.stored_format(connection)
        if not (stored or create):
            raise NotFound("this database is empty; `vigil serve` sets it up")
        keys = master_keys(engine, master_key, generate=stored == 0)
        if stored:
            [(wrapped, retired)] = connection.query("SELECT keyring, retired FROM vigil_meta", ())
            if retired and not even_retired:
                raise Conflict(f"this database {retired}; to use it, run `vigil admin restore`")
            keyring = sealing.unwrap_keyring(wrapped, keys)
        else:
            keyring = Keyring([sealing.new_key()], sealing.new_key())
        schema.migrate(connection, stored)
        if not stored:
            wrapped = sealing.wrap_keyring(keyring, keys[0])
            connection.run("UPDATE vigil_meta SET keyring = ?", (wrapped,))
        if connection.timeline is not None:
            # Releases from an earlier format or from SQLite must not outlive a failover either.
            stamp = "UPDATE heads SET timeline = ? WHERE timeline IS NULL"
            connection.run(stamp, (connection.timeline,))
        connection.commit()
    return Store(engine, Sealer(keyring))


@contextmanager
def _cause_shown() -> Iterator[None]:
    """The operator, unlike an API's caller, may see the details."""
    try:
        yield
    except Unavailable as fault:
        raise Unavailable(fault.cause) from None


def master_keys(engine: Engine, given: str | None, *, generate: bool = False) -> list[bytes]:
    """Returns one key, or two from a key file whose rotation was cut short."""
    if given is not None:
        return [sealing.parse_master_key(given, "VIGIL_MASTER_KEY")]
    if not isinstance(engine, Sqlite):
        raise Invalid(
            "PostgreSQL needs VIGIL_MASTER_KEY, the same on every node; "
            "for a new database, make one with `openssl rand -base64 32`"
        )
    path = engine.key_file
    if not path.exists():
        if not generate:
            raise Invalid(
                f"the master key is missing: set VIGIL_MASTER_KEY, or put {path} back; "
                "the database's secrets cannot be read without it"
            )
        sealing.write_master_keys(path, [sealing.new_key()])
    lines = path.read_text("utf-8-sig", errors="replace").split() or [""]
    return [sealing.parse_master_key(line, str(path)) for line in lines]

"""Opens a database that a server has made."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from vigil.db.engine import Engine
from vigil.db.sqlite import DATABASE_FILE, Sqlite
from vigil.db.store import Store, choose_engine, open_store
from vigil.errors import Conflict, NotFound
from vigil.times import Clock

# A running node asks for due work several times a second. Behind a pooler, its connections
# outlive it, so only recent activity counts.
_ACTIVE_NODES = """
SELECT 1 FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'vigil'
    AND state_change > clock_timestamp() - interval '1 second'
"""
_LOOKS_FOR_NODES = 6


@dataclass(frozen=True)
class Place:
    data_dir: Path
    database_url: str | None = field(repr=False)
    master_key: str | None = field(repr=False)

    def engine(self) -> Engine:
        if self.database_url is None and not (self.data_dir / DATABASE_FILE).exists():
            raise NotFound(f"there is no database in {self.data_dir}; check --data-dir")
        return choose_engine(self.data_dir, self.database_url, Clock(), "vigil-admin")

    def moved_to(self, location: str) -> "Place":
        """Another database with the same master key, named by its URL or its data directory."""
        if "://" in location or "=" in location:
            return replace(self, database_url=location)
        return replace(self, data_dir=Path(location).expanduser(), database_url=None)

    def open(self, *, even_retired: bool = False) -> Store:
        return open_store(self.engine(), self.master_key, create=False, even_retired=even_retired)


@contextmanager
def servers_stopped(engine: Engine) -> Iterator[None]:
    if isinstance(engine, Sqlite):
        with engine.exclusive():
            yield
        return
    with closing(engine.connect()) as connection:
        for _ in range(_LOOKS_FOR_NODES):
            connection.begin(write=False)
            active = connection.query(_ACTIVE_NODES, ())
            connection.commit()
            if not active:
                break
            time.sleep(0.3)
        else:
            raise Conflict("a VIGIL server is using this database; stop every node first")
    yield

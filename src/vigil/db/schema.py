"""Brings a database to today's format. Each folder in `migrations` is one format version."""

from importlib.resources import files

from vigil.db.engine import Connection
from vigil.errors import Conflict

_MIGRATIONS = files("vigil.db") / "migrations"

FORMAT_VERSION = max(int(folder.name) for folder in _MIGRATIONS.iterdir())


def stored_format(connection: Connection) -> int:
    """0 for an empty database. Inside a write transaction; it keeps other nodes waiting."""
    if not connection.lock_schema():
        return 0
    version: int = connection.query("SELECT format FROM vigil_meta", ())[0][0]
    if version > FORMAT_VERSION:
        raise Conflict(
            f"the database has format {version} and this VIGIL knows up to {FORMAT_VERSION}; "
            "upgrade VIGIL (the database was not changed)"
        )
    return version


def migrate(connection: Connection, stored: int) -> None:
    for version in range(stored + 1, FORMAT_VERSION + 1):
        scripts = (_MIGRATIONS / str(version)).iterdir()
        for script in sorted(scripts, key=lambda file: int(file.name.partition("_")[0])):
            connection.script(script.read_text())
        connection.query("UPDATE vigil_meta SET format = ?", (version,))

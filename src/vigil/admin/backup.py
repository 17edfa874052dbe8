"""Copies of a SQLite database, whole and consistent even while it is being written."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path

import apsw

from vigil.admin.access import Place
from vigil.db.files import written_whole
from vigil.db.sqlite import Sqlite
from vigil.errors import Conflict, Invalid

# Given a label and a total, yields a function that takes each further amount done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_PAGES_A_STEP = 4096


def back_up(place: Place, target: Path, progress: Progress) -> None:
    engine = place.engine()
    if not isinstance(engine, Sqlite):
        raise Invalid("this command is for SQLite; back PostgreSQL up with pg_dump or its archive")
    if target.exists():
        raise Conflict(f"{target} exists already; choose another name")
    if not target.parent.is_dir():
        raise Invalid(f"there is no folder {target.parent}")
    with written_whole(target) as draft:
        copy_database(engine.path, draft, progress)


def copy_database(source: Path, target: Path, progress: Progress) -> None:
    """The copy is marked, since a server started on it would allow used releases again."""
    try:
        with (
            closing(apsw.Connection(str(source), flags=apsw.SQLITE_OPEN_READWRITE)) as reader,
            closing(apsw.Connection(str(target))) as writer,
        ):
            reader.set_busy_timeout(5000)
            # The copy reads one snapshot, or every write by the server would restart it.
            reader.execute("BEGIN; SELECT format FROM vigil_meta").fetchall()
            pages = reader.pragma("page_count")
            with progress("Pages", pages) as advance, writer.backup("main", reader, "main") as copy:
                while not copy.done:
                    copy.step(_PAGES_A_STEP)
                    advance(pages - copy.remaining)
                    pages = copy.remaining
            writer.pragma("journal_mode", "delete")
            writer.execute("UPDATE vigil_meta SET retired = 'is a backup'")
    except (apsw.NotADBError, apsw.SQLError, apsw.CorruptError) as error:
        raise Invalid(f"{source} is not a whole VIGIL database: {error}") from None
    except apsw.Error as error:
        raise Invalid(f"cannot copy {source}: {error}") from None

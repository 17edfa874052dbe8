"""Notices when SQLite's files are moved, deleted or replaced while they are open.

SQLite would go on writing to the files that it opened, which the next start would not find.
"""

import os
from pathlib import Path

from vigil.errors import Unavailable

_Inodes = list[tuple[str, int, int]]


class FileIdentity:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._inodes: _Inodes = []  # the database's first
        self._users: set[object] = set()

    def note_opened(self, connection: object) -> None:
        if not self._users:
            # SQLite keeps its log beside the file that a link leads to.
            logs = [f"{self._database.resolve()}{suffix}" for suffix in ("-wal", "-shm")]
            database = self._inodes[:1] or [_inode(str(self._database))]
            self._inodes = database + [_inode(path) for path in logs]
        self._users.add(connection)

    def note_closed(self, connection: object) -> None:
        self._users.discard(connection)
        if not self._users:  # the last connection to close removes the log
            self._inodes = self._inodes[:1]

    def check(self) -> None:
        for known in self._inodes:
            if _inode(known[0]) != known:
                raise _changed(f"{known[0]} was replaced by another file")


def _inode(path: str) -> tuple[str, int, int]:
    try:
        found = os.stat(path)
    except OSError as error:
        raise _changed(f"{path}: {error.strerror}") from None
    return path, found.st_dev, found.st_ino


def _changed(detail: str) -> Unavailable:
    return Unavailable(
        "the database's files were moved or replaced",
        f"{detail}; put back what the server opened, or restart it",
    )

"""A real PostgreSQL server, started from the installed binaries."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.waiting import eventually


def find_binaries():
    on_path = shutil.which("initdb")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return next((folder for folder in folders if (folder / "initdb").exists()), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


# PostgreSQL and PgBouncer refuse to run as root.
UNPRIVILEGED = {"user": "nobody"} if os.geteuid() == 0 else {}


class PostgresServer:
    def __init__(self, *settings, parent=None, standby_of=None):
        self.binaries = find_binaries()
        self.folder = Path(tempfile.mkdtemp(prefix="vigil-postgres-", dir=parent))
        self.port = free_port()
        self.process = None
        self._settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        self._numbers = itertools.count(1)
        if UNPRIVILEGED:
            shutil.chown(self.folder, **UNPRIVILEGED)
        if standby_of:
            program, options = "pg_basebackup", ["-d", standby_of.url(), "-R", "-c", "fast"]
        else:
            program, options = "initdb", ["-U", "vigil", "-A", "trust", "-E", "UTF8", "--locale=C"]
        subprocess.run(
            [self.binaries / program, "-D", "data", "-N", *options],
            check=True,
            capture_output=True,
            cwd=self.folder,
            **UNPRIVILEGED,
        )

    def url(self, database="postgres", then=None):
        """`then` is a second server to try."""
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in (self, then) if server)
        return f"postgresql://vigil@{hosts}/{database}"

    def start(self):
        options = [word for setting in self._settings for word in ("-c", setting)]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self.binaries / "postgres", "-D", "data", "-p", str(self.port), *options],
                stderr=log,
                cwd=self.folder,
                **UNPRIVILEGED,
            )
        ready = [self.binaries / "pg_isready", "-q", "-d", self.url()]
        eventually(lambda: subprocess.run(ready).returncode == 0, seconds=60)

    def stop(self, how=signal.SIGQUIT):
        """SIGQUIT is PostgreSQL's immediate shutdown: the next start is a crash recovery."""
        self.process.send_signal(how)
        self.process.wait()

    def execute(self, sql, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def catch_up_with(self, primary):
        [(end,)] = primary.execute("SELECT pg_current_wal_flush_lsn()")
        eventually(lambda: self.execute(f"SELECT pg_last_wal_replay_lsn() >= '{end}'")[0][0])

    def promote(self):
        assert self.execute("SELECT pg_promote()") == [(True,)]

    def new_database(self, options=""):
        name = f"vigil_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

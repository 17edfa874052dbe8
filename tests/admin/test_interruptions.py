"""Backups, restores and copies that are cut short."""

import os
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from itertools import count
from select import select

import pytest

from tests.admin.commands import admin
from tests.support.commands import run
from tests.support.process import serve_env
from tests.support.waiting import eventually
from vigil.errors import Conflict

pytestmark = pytest.mark.one_engine


@contextmanager
def losing_a_commit(port, number, *, arrives):
    """A relay to PostgreSQL that hangs up at one COMMIT, before or after passing it on."""
    commits = count(1)

    class Link(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as database, suppress(OSError):
                while True:
                    source = select([self.request, database], [], [])[0][0]
                    if not (data := source.recv(2**20)):
                        return
                    if source is database:
                        self.request.sendall(data)
                    elif b"COMMIT\0" in data and next(commits) == number:
                        if arrives:
                            database.sendall(data)
                            database.recv(2**20)
                        return
                    else:
                        database.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Link) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def serves(start_vigil, **settings):
    try:
        start_vigil(**settings).stop()
    except Conflict:
        return False
    return True


@pytest.mark.parametrize(
    ("commit", "arrives", "live", "message"),
    [
        (2, False, ["sqlite"], "SQLite is unchanged"),
        (2, True, ["sqlite"], "SQLite is unchanged"),
        (3, False, [], "SQLite is retired"),
        (3, True, ["postgres"], "SQLite is retired"),
    ],
)
def test_two_copies_never_both_serve(vigil, start_vigil, postgres, commit, arrives, live, message):
    url, key = postgres.new_database(), (vigil.settings.data_dir / "master.key").read_text()
    vigil.publish()
    vigil.stop()
    with losing_a_commit(postgres.port, commit, arrives=arrives) as port:
        relayed = url.replace(f":{postgres.port}/", f":{port}/")
        said = admin(vigil, "copy-to-postgres", "--database-url", relayed, succeeds=False)

    serving = ["sqlite"] * serves(start_vigil)
    if postgres.execute("SELECT 1 FROM orgs", url.rpartition("/")[2]):
        serving += ["postgres"] * serves(start_vigil, database_url=url, master_key=key)
    assert serving == live and message in said
    if live == ["sqlite"]:
        vigil.restart()
        vigil.publish()
        vigil.stop()
    if not live:
        other = ["--database-url", postgres.new_database()]
        assert "another PostgreSQL" in admin(vigil, "copy-to-postgres", *other, succeeds=False)
        restore = ["restore", "--database-url", url]
        assert "needs no restore" in admin(vigil, *restore, succeeds=False, VIGIL_MASTER_KEY=key)

    admin(vigil, "copy-to-postgres", "--database-url", url)
    assert not serves(start_vigil)
    vigil.restart(database_url=url, master_key=key)
    assert len(vigil.items("/events")) == 1 + (live == ["sqlite"])


def terminate_midway(vigil, words, has_begun):
    """Its standard error is a full pipe, so it waits where it reports its progress."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b".")
    os.set_blocking(writing, True)
    command = [sys.executable, "-m", "vigil", *map(str, words)]
    env = serve_env(vigil.settings) | vigil.env
    with subprocess.Popen(command, env=env, stderr=writing) as process, open(reading) as errors:
        os.close(writing)
        try:
            eventually(has_begun, seconds=60)
        finally:
            process.terminate()
            said = errors.read().lstrip(".")
    assert process.returncode != 0 and "Traceback" not in said, said


@pytest.mark.parametrize("command", ["admin backup", "ledger export"])
def test_sigterm_while_a_file_is_written_leaves_nothing(vigil, tmp_path, command):
    (folder := tmp_path / "out").mkdir()
    terminate_midway(vigil, [*command.split(), folder / "file"], lambda: any(folder.glob("*/*")))
    assert list(folder.iterdir()) == []


def test_sigterm_during_a_restore_changes_nothing(vigil, tmp_path):
    folder, file = vigil.settings.data_dir, tmp_path / "backup"
    run(serve_env(vigil.settings), "admin", "backup", file)
    vigil.publish()
    vigil.stop()
    before = set(folder.iterdir())
    terminate_midway(vigil, ["admin", "restore", file], lambda: any(folder.glob(".*/*")))

    assert set(folder.iterdir()) == before
    vigil.restart()
    assert len(vigil.items("/events")) == 1


def test_sigterm_during_a_copy_leaves_sqlite_in_use(vigil, postgres):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    copying = f"SELECT 1 FROM pg_stat_activity WHERE datname = '{name}' AND query LIKE 'UPDATE%'"
    vigil.stop()
    words = ["admin", "copy-to-postgres", "--database-url", url]
    terminate_midway(vigil, words, lambda: postgres.execute(f"{copying} AND application_name = ''"))

    assert postgres.execute("SELECT 1 FROM orgs", name) == []
    vigil.restart()

"""SQLite's files are moved, replaced or deleted under a running server."""

import shutil
import subprocess

import pytest

from tests.support.process import served
from tests.support.waiting import eventually
from vigil.errors import Conflict, Unavailable

pytestmark = pytest.mark.one_engine

ALERT = {"event": "gate.alert", "data": {"agent_id": "assistant"}}


def swap_for_a_copy(folder):
    # In this process, closing a copied file would drop the server's locks on it.
    subprocess.run(["cp", "-a", folder, folder.with_name("copy")], check=True)
    folder.rename(folder.with_name("original"))
    folder.with_name("copy").rename(folder)


def test_nothing_is_acknowledged_into_a_folder_that_was_swapped(settings, tmp_path):
    log = tmp_path / "log"
    with served(settings, log) as (process, org):
        org.publish()
        swap_for_a_copy(settings.data_dir)

        assert org.request("GET", "/healthz").status == 503
        assert org.request("POST", "/events", ALERT).status == 503
        assert "vigil.db was replaced by another file" in log.read_text()
        process.terminate()
        assert process.wait() == 0
    with served(settings, log) as (_, org):
        assert org.publish()["event_id"] == 2


def test_a_swap_during_a_commit_is_not_acknowledged(vigil):
    def swap(tx):
        tx.run("UPDATE vigil_meta SET probed_at = 1")
        swap_for_a_copy(vigil.settings.data_dir)

    with pytest.raises(Unavailable, match="moved or replaced"):
        vigil.call(vigil.services.db.write, swap)


def test_a_server_outlasts_a_folder_that_is_away(settings, tmp_path):
    log, folder = tmp_path / "log", settings.data_dir
    with served(settings, log) as (_, org):
        org.publish()
        shutil.move(folder, tmp_path / "away")

        assert org.request("POST", "/events", ALERT).status == 503
        eventually(lambda: "background job" in log.read_text())
        assert "No such file or directory" in log.read_text()

        shutil.move(tmp_path / "away", folder)
        assert org.publish()["event_id"] == 2


@pytest.mark.parametrize("name", ["vigil.db-wal", "vigil.db-shm"])
def test_a_deleted_log_stops_writes_and_loses_none(settings, tmp_path, name):
    with served(settings, tmp_path / "log") as (_, org):
        org.publish()
        (settings.data_dir / name).unlink()

        assert org.request("GET", "/healthz").status == 503
        assert org.request("POST", "/events", ALERT).status == 503
    with served(settings, tmp_path / "log") as (_, org):
        assert org.publish()["event_id"] == 2


def test_a_deleted_lock_file_lets_no_second_server_in(vigil, start_vigil):
    (vigil.settings.data_dir / "vigil.lock").unlink()

    with pytest.raises(Conflict, match="another VIGIL server"):
        start_vigil()

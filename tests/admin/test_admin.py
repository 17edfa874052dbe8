import json
import shutil
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.admin.commands import NEW_KEY, admin, newest_entry
from tests.support.api import Api
from tests.support.history import RELEASED, assert_work_goes_on, make_history, read_back
from vigil.errors import Conflict, Invalid


def test_an_org_is_created_and_a_key_recovered_while_serving(vigil):
    recovered = Api(vigil.url, admin(vigil, "recover-key"))
    assert recovered.get("/keys/self")["org"] == "acme"
    assert newest_entry(recovered)["by"] == "vigil:operator"

    assert Api(vigil.url, admin(vigil, "create-org", "lab")).get("/keys/self")["org"] == "lab"
    assert "exists" in admin(vigil, "create-org", "lab", succeeds=False)
    assert "acme, lab" in admin(vigil, "recover-key", succeeds=False)
    again = Api(vigil.url, admin(vigil, "recover-key", "--org", "acme"))
    assert again.get("/keys/self")["name"] == "recovered-2"


def test_after_a_rotation_only_the_new_master_key_opens_everything(vigil, receiver):
    history = make_history(vigil, receiver)
    before = read_back(vigil, history)
    old = vigil.settings.master_key or (vigil.settings.data_dir / "master.key").read_text()
    rotate = {"VIGIL_NEW_MASTER_KEY": NEW_KEY}
    assert "stop" in admin(vigil, "rotate-master-key", succeeds=False, **rotate)
    vigil.stop()
    admin(vigil, "rotate-master-key", **rotate)

    with pytest.raises(Invalid, match="master key"):
        vigil.restart(master_key=old)
    vigil.restart(master_key=NEW_KEY if vigil.settings.database_url else None)
    assert read_back(vigil, history)["/actions"] == before["/actions"]
    assert_work_goes_on(vigil, history, receiver)


@pytest.mark.one_engine
def test_a_rotation_that_was_cut_short_locks_nobody_out(vigil):
    key_file = vigil.settings.data_dir / "master.key"
    key_file.write_text(f"{NEW_KEY}\n{key_file.read_text()}")
    vigil.restart()
    vigil.stop()
    admin(vigil, "rotate-master-key")
    vigil.restart()

    assert len(key_file.read_text().split()) == 1
    assert newest_entry(vigil)["kind"] == "master_key.rotated"


@pytest.fixture
def backups(vigil, tmp_path, request):
    """Functions that take a backup and restore it, each engine in its own way."""
    file, url = tmp_path / "backup", vigil.settings.database_url
    if url is None:
        return lambda: admin(vigil, "backup", file), lambda: admin(vigil, "restore", file)
    tools = request.getfixturevalue("postgres").binaries

    def restore():
        subprocess.run([tools / "pg_restore", "--clean", "-d", url, file], check=True)
        admin(vigil, "restore")

    return lambda: subprocess.run([tools / "pg_dump", "-Fc", "-f", file, url], check=True), restore


def test_a_restore_revives_no_release_and_reuses_no_id_or_origin(vigil, receiver, backups):
    take, restore = backups
    history = make_history(vigil, receiver)
    agent, before = Api(vigil.url, history.agent_key), read_back(vigil, history)
    take()
    assert agent.post("/actions", RELEASED)["allowed"]
    origins, event_ids = [before["checkpoint"].split()[0]], [vigil.publish()["event_id"]]
    for _ in range(2):
        vigil.stop()
        restore()
        vigil.restart()
        ledger = read_back(vigil, history)["/ledger"]
        entry = json.loads(ledger[-len(before["/ledger"]) - 1]["entry"])
        assert (entry["kind"], entry["previous_origin"]) == ("ledger.restored", origins[0])
        assert ledger[-len(before["/ledger"]) :] == before["/ledger"]
        assert not agent.post("/actions", RELEASED)["allowed"]
        origins.append(vigil.request("GET", "/ledger/checkpoint").body.decode().split()[0])
        event_ids.append(vigil.publish()["event_id"])

    assert len(set(origins)) == 3 and event_ids == sorted(set(event_ids))


@pytest.mark.one_engine
def test_a_backup_taken_under_load_is_whole_and_must_be_restored(vigil, tmp_path, start_vigil):
    file, done = tmp_path / "backup.db", threading.Event()

    def keep_publishing():
        while not done.is_set():
            vigil.publish(padding="x" * 20_000)

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(keep_publishing)
        try:
            admin(vigil, "backup", file)
        finally:
            done.set()
        publishing.result()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "exists" in admin(vigil, "backup", file, succeeds=False)

    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    shutil.copy(vigil.settings.data_dir / "master.key", elsewhere)
    shutil.copy(file, elsewhere / "vigil.db")
    with pytest.raises(Conflict, match="is a backup"):
        start_vigil(data_dir=elsewhere)
    admin(vigil, "restore", "--data-dir", elsewhere)
    restored = start_vigil(data_dir=elsewhere)
    assert len(restored.items("/events")) == newest_entry(restored)["seq"] - 3 > 0


@pytest.mark.one_engine
def test_a_restore_that_cannot_work_changes_nothing(vigil, tmp_path):
    good, cut, other = tmp_path / "good", tmp_path / "cut", tmp_path / "other"
    admin(vigil, "backup", good)
    cut.write_bytes(good.read_bytes()[:50_000])
    other.write_text("not a database\n" * 100)
    vigil.publish()
    assert "stop it first" in admin(vigil, "restore", good, succeeds=False)
    vigil.stop()

    for file in (cut, other):
        assert "not a whole VIGIL database" in admin(vigil, "restore", file, succeeds=False)
    assert "master key" in admin(vigil, "restore", good, succeeds=False, VIGIL_MASTER_KEY=NEW_KEY)
    vigil.restart()
    assert len(vigil.items("/events")) == 1


@pytest.mark.one_engine
def test_copying_to_postgres_changes_nothing_that_users_see(vigil, receiver, postgres):
    history = make_history(vigil, receiver)
    before, url = read_back(vigil, history), postgres.new_database()
    vigil.stop()
    admin(vigil, "copy-to-postgres", "--database-url", url)

    with pytest.raises(Conflict, match="copied to PostgreSQL"):
        vigil.restart()
    vigil.restart(database_url=url, master_key=(vigil.settings.data_dir / "master.key").read_text())
    assert read_back(vigil, history) == before
    assert_work_goes_on(vigil, history, receiver)


@pytest.mark.one_engine
def test_copying_never_overwrites_a_database_in_use(vigil, start_vigil, postgres):
    url, key = postgres.new_database(), (vigil.settings.data_dir / "master.key").read_text()
    start_vigil(database_url=url, master_key=key).stop()
    vigil.stop()

    assert "in use" in admin(vigil, "copy-to-postgres", "--database-url", url, succeeds=False)
    vigil.restart()

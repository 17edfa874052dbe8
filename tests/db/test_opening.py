import base64
import stat

import pytest

from vigil.errors import Conflict, Invalid


def test_a_wrong_master_key_stops_the_start(vigil):
    with pytest.raises(Invalid, match="master key is not the one"):
        vigil.restart(master_key=base64.b64encode(bytes(32)).decode())


def test_a_missing_master_key_stops_the_start_and_is_not_replaced(vigil):
    key_file = vigil.settings.data_dir / "master.key"
    key_file.unlink(missing_ok=True)

    with pytest.raises(Invalid, match="VIGIL_MASTER_KEY"):
        vigil.restart(master_key=None)
    assert not key_file.exists()


@pytest.mark.one_engine
def test_the_data_directory_is_private(vigil):
    folder = vigil.settings.data_dir
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]}

    assert modes.pop("data") == 0o700
    assert {"master.key", "vigil.db"} <= set(modes) and set(modes.values()) == {0o600}


@pytest.mark.one_engine
def test_a_second_server_on_one_file_refuses_to_start(vigil, start_vigil):
    with pytest.raises(Conflict, match="another VIGIL server"):
        start_vigil()
    assert vigil.get("/healthz")


def test_a_newer_format_is_refused_untouched(vigil, request):
    vigil.stop()
    with vigil.services.db.store.direct(write=True) as tx:
        tx.run("UPDATE vigil_meta SET format = format + 1")

    def contents():
        if url := vigil.settings.database_url:
            meta = "SELECT xmin::text, * FROM vigil_meta"
            return request.getfixturevalue("postgres").execute(meta, url.rpartition("/")[2])
        return (vigil.settings.data_dir / "vigil.db").read_bytes()

    before = contents()
    with pytest.raises(Conflict, match="upgrade VIGIL"):
        vigil.restart()
    assert contents() == before

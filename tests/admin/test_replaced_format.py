"""A restore reads a replaced database of the released format, which has one policy and no names."""

import gzip
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import apsw
import pytest

from tests.admin.commands import admin
from tests.support.server import MASTER_KEY


@pytest.mark.one_engine
def test_a_newer_policy_of_format_1_is_carried_over(settings, start_vigil, tmp_path):
    backup, live = tmp_path / "backup", settings.data_dir / "vigil.db"
    settings.data_dir.mkdir()
    for file in (backup, live):
        stored = Path(__file__).parents[1] / "formats/1/sqlite.gz"
        file.write_bytes(gzip.decompress(stored.read_bytes()))
    with closing(apsw.Connection(str(live))) as connection:
        connection.execute(
            "INSERT INTO policies SELECT org_id, max(ledger_seq) + 1000, 'sha256:newer', ?1, ?1, "
            "created_by, created_at + 1 FROM policies WHERE org_id = 1",
            (b'{"default": "deny"}',),
        )

    said = admin(SimpleNamespace(settings=settings), "restore", backup, VIGIL_MASTER_KEY=MASTER_KEY)

    vigil = start_vigil(master_key=MASTER_KEY, allowed_networks=())
    assert "newer policy: sha256:newer" in said
    assert [policy["name"] for policy in vigil.items("/policies")] == ["default"]
    agent = vigil.new_key("agent", name="newcomer", agent_id="newcomer")
    assert agent.post("/actions", {"tool": "read", "args": {}})["gate_status"] == "deny"

"""Stores a database of today's format for later releases to open. Run once per format:

pytest tests/formats/capture.py
"""

import gzip
import json
import subprocess
from dataclasses import asdict
from pathlib import Path

from tests.formats.team import make_team, read_team_back
from tests.support.history import make_history, read_back
from tests.support.server import MASTER_KEY
from vigil.db.schema import FORMAT_VERSION


def test_capture(engine, start_vigil, receiver, request):
    folder = Path(__file__).parent / str(FORMAT_VERSION)
    assert not (folder / f"{engine}.gz").exists(), "a released format's files never change"
    folder.mkdir(exist_ok=True)
    vigil = start_vigil(master_key=MASTER_KEY)
    team, history = make_team(vigil), make_history(vigil, receiver)
    seen = read_back(vigil, history) | read_team_back(vigil)
    facts = {"at": vigil.clock.now(), "history": asdict(history), "team": team, "seen": seen}
    vigil.stop()
    if url := vigil.settings.database_url:
        dump = request.getfixturevalue("postgres").binaries / "pg_dump"
        stored = subprocess.check_output([dump, "--no-owner", url])
    else:
        stored = (vigil.settings.data_dir / "vigil.db").read_bytes()
    (folder / f"{engine}.gz").write_bytes(gzip.compress(stored, mtime=0))
    (folder / f"{engine}.json").write_text(json.dumps(facts, separators=(",", ":")) + "\n")

"""Every released format opens, whole. Each folder here was made by `capture.py` of its release."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

from tests.formats.team import assert_the_team_goes_on, read_team_back
from tests.support.history import History, assert_work_goes_on, read_back
from tests.support.server import MASTER_KEY
from vigil.db.schema import FORMAT_VERSION
from vigil.times import Clock


def as_seen_then(now, then):
    """Later releases may add fields to an answer."""
    if isinstance(then, dict):
        return {name: as_seen_then(now[name], value) for name, value in then.items()}
    if isinstance(then, list):
        return [as_seen_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_its_policy_is_named_default(vigil):
    [policy] = vigil.items("/policies")
    newest, *earlier = vigil.items("/policy/versions?name=default")
    assert policy == newest and all(version["ended_at"] for version in earlier)
    assert (policy["name"], policy["mode"], policy["agents"]) == ("default", "enforce", ["*"])
    again = vigil.put("/policy", vigil.get("/policy")["source"])
    assert again["policy_digest"] == again["previous_digest"] == policy["policy_digest"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_database_opens_whole(version, engine, settings, start_vigil, receiver, request):
    folder = Path(__file__).parent / str(version)
    stored = gzip.decompress((folder / f"{engine}.gz").read_bytes())
    facts = json.loads((folder / f"{engine}.json").read_text())
    if settings.database_url:
        psql = [request.getfixturevalue("postgres").binaries / "psql", "-qv", "ON_ERROR_STOP=1"]
        subprocess.run([*psql, settings.database_url], input=stored, check=True)
    else:
        settings.data_dir.mkdir()
        (settings.data_dir / "vigil.db").write_bytes(stored)
    clock, history = Clock(), History(**facts["history"])
    clock.offset = facts["at"] - clock.now()
    # Nothing may be sent to the port that the receiver had then.
    vigil = start_vigil(clock=clock, master_key=MASTER_KEY, allowed_networks=())

    seen = read_back(vigil, history) | read_team_back(vigil)
    assert as_seen_then(seen, facts["seen"]) == facts["seen"]
    if version == 1:
        assert_its_policy_is_named_default(vigil)

    vigil.restart(allowed_networks=settings.allowed_networks)
    vigil.patch(f"/webhooks/{history.webhook_id}", {"url": receiver.url, "token": "receiver-token"})
    assert_work_goes_on(vigil, history, receiver)
    if version > 1:
        assert_the_team_goes_on(vigil, facts["team"])

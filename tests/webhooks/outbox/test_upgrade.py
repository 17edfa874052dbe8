"""What waited or failed under the first storage format follows today's rules."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.server import MASTER_KEY
from tests.webhooks.parts import event_names, path, settled
from vigil.times import Clock

STORED = Path(__file__).parents[2] / "formats" / "1"
FAILED_TEST = """
UPDATE deliveries SET event = 'ping', status = 'dead'
WHERE event = 'gate.alert' AND status = 'delivered';
UPDATE webhook_health SET dead = 1;
"""


@pytest.mark.one_engine
def test_old_failed_tests_and_ended_holds_are_known(settings, start_vigil, receiver):
    facts = json.loads((STORED / "sqlite.json").read_text())
    settings.data_dir.mkdir()
    file = settings.data_dir / "vigil.db"
    file.write_bytes(gzip.decompress((STORED / "sqlite.gz").read_bytes()))
    with closing(sqlite3.connect(file)) as database:
        database.executescript(FAILED_TEST)
    clock, webhook = Clock(), {"id": facts["history"]["webhook_id"]}
    clock.offset = facts["at"] - clock.now()
    # Nothing may be sent to the port that the receiver had then.
    vigil = start_vigil(clock=clock, master_key=MASTER_KEY, allowed_networks=())
    assert vigil.get(path(webhook))["dead"] == 0

    vigil.restart(allowed_networks=settings.allowed_networks)
    vigil.patch(path(webhook), {"url": receiver.url, "token": None, "format": "slack"})
    vigil.advance("2m")
    settled(vigil, webhook)
    assert sorted(event_names(receiver.requests)) == ["gate.alert", "gate.hold", "review.released"]
    assert [each["event"] for each in vigil.deliveries(webhook, "status=cancelled")] == [
        "gate.hold"
    ]

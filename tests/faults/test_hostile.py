"""A hostile agent floods a real server beside an honest one, before and after its collapse."""

import sys

import pytest
import uvloop

from benchmarks import hostile

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")


def test_the_honest_agent_is_served_and_the_hostile_one_can_be_stopped(
    settings, monkeypatch, pytestconfig
):
    monkeypatch.chdir(pytestconfig.rootpath)

    # The run raises at the first honest call, collapse or revocation that is not a success.
    floods = uvloop.run(hostile.run(hostile.FLOODS, 1, settings.database_url))

    for flood in floods:
        assert flood.peak_mb < 300, flood
        assert "401" in flood.statuses or "429" in flood.statuses, flood
        assert set(flood.statuses) <= {"200", "401", "429"}, flood

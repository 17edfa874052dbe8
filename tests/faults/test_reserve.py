import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.machine import can_mount, fill, small_disk
from tests.support.grants import POLICY, give, shell_call
from tests.support.waiting import eventually

MIB = 2**20
LARGE = [{"event": "gate.alert", "data": {"agent_id": "assistant", "text": "x" * 50_000}}] * 35


@pytest.fixture
def folder(settings):
    if not can_mount():
        pytest.skip("a small disk needs the right to mount a tmpfs")
    settings.data_dir.mkdir()
    with small_disk(settings.data_dir):
        yield settings.data_dir


@pytest.mark.one_engine
def test_a_flood_leaves_the_reserve_and_the_node_stays_healthy(folder, vigil):
    publishers = [vigil.new_key("admin") for _ in range(30)]
    fill(folder, leaving=40 * MIB)
    with ThreadPoolExecutor(30) as pool:
        replies = list(pool.map(lambda one: one.request("POST", "/events", LARGE), publishers))

    assert {reply.status for reply in replies} == {202, 503}
    assert shutil.disk_usage(folder).free > 31 * MIB

    fill(folder, leaving=16 * MIB)
    eventually(lambda: "nearly full" in vigil.get("/healthz").get("warning", ""), seconds=5)


@pytest.mark.one_engine
def test_a_grant_can_be_ended_on_a_nearly_full_disk(folder, vigil):
    vigil.put("/policy", POLICY)
    agent = vigil.agent()
    [grant] = give(vigil, agent, "make")
    fill(folder, leaving=16 * MIB)
    eventually(lambda: agent.request("POST", "/actions", shell_call("make")).status == 503)

    vigil.delete(f"/grants/{grant['id']}")

    assert vigil.items("/grants") == []

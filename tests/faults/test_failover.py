"""A real primary with a real standby."""

import signal

import pytest

from tests.support import approvals
from tests.support.grants import POLICY, entries, give, submit
from tests.support.postgres import PostgresServer
from tests.support.waiting import eventually

pytestmark = pytest.mark.postgres_only

ALERT = {"event": "gate.alert", "data": {"agent_id": "assistant"}}
CALL = {"tool": "pay", "args": {}}


@pytest.fixture
def primary(postgres):
    with PostgresServer("fsync=off") as server:
        yield server


@pytest.fixture
def standby(primary):
    with PostgresServer("fsync=off", standby_of=primary) as server:
        yield server


@pytest.fixture
def both(primary, standby):
    return primary.url(then=standby)


def publishes(vigil):
    return vigil.request("POST", "/events", ALERT).status == 202


def release(vigil, agent, call):
    action_id = agent.post("/actions", call)["action_id"]
    vigil.post(f"/actions/{action_id}/review", {"outcome": "released"})
    return action_id


@pytest.mark.parametrize("options", ["", "?target_session_attrs=any"])
def test_a_node_does_not_settle_on_a_standby(primary, standby, both, start_vigil, options):
    vigil = start_vigil(database_url=both + options)
    standby.catch_up_with(primary)
    primary.stop(signal.SIGINT)
    assert not publishes(vigil) and not publishes(vigil)
    primary.start()

    eventually(lambda: publishes(vigil), seconds=10)
    vigil.stop()


def test_an_open_connection_that_turns_read_only_is_dropped(vigil):
    def turn_read_only(tx):
        tx.run("SET default_transaction_read_only = on")

    vigil.call(vigil.services.db.write, turn_read_only)

    eventually(lambda: publishes(vigil), seconds=10)


@pytest.mark.parametrize("restarted", [False, True])
def test_a_promotion_brings_no_used_release_back(primary, standby, both, start_vigil, restarted):
    vigil = start_vigil(database_url=both)
    agent = vigil.agent()
    released = release(vigil, agent, CALL)
    if restarted:  # and the release is from before an upgrade, or a move from SQLite
        primary.execute("UPDATE heads SET timeline = NULL")
        vigil.restart()
    standby.catch_up_with(primary)
    standby.stop(signal.SIGINT)
    assert agent.post("/actions", CALL)["allowed"]
    if restarted:
        vigil.stop()
    primary.stop()
    standby.start()
    standby.promote()
    if restarted:
        vigil.restart()

    again = agent.post("/actions", CALL)

    assert not again["allowed"] and again["review"] == "pending"
    [voided] = entries(vigil, "releases.voided")
    assert (voided["by"], voided["action_ids"]) == ("vigil:failover", [released])
    release(vigil, agent, CALL)
    vigil.restart()
    assert agent.post("/actions", CALL)["allowed"]
    vigil.stop()


def test_a_promotion_brings_no_ended_grant_back(primary, standby, both, start_vigil):
    vigil = start_vigil(database_url=both)
    vigil.put("/policy", POLICY)
    agent = vigil.agent()
    [grant] = give(vigil, agent, "make")
    standby.catch_up_with(primary)
    standby.stop(signal.SIGINT)
    vigil.delete(f"/grants/{grant['id']}")
    primary.stop()
    standby.start()
    standby.promote()

    assert submit(agent, "make test")["review"] == "pending"
    [ended] = entries(vigil, "grants.ended")
    assert (ended["by"], ended["grant_ids"]) == ("vigil:failover", [grant["id"]])
    vigil.stop()


def test_a_promotion_brings_no_spent_approval_back(primary, standby, both, start_vigil):
    vigil = start_vigil(database_url=both)
    vigil.put("/policy", approvals.POLICY)
    agent = vigil.agent()
    first, second = (approvals.person(vigil, name, "finance") for name in ("first", "second"))
    held = approvals.refund(agent)
    approvals.approve(first, held)
    standby.catch_up_with(primary)
    standby.stop(signal.SIGINT)
    approvals.approve(second, held)
    assert approvals.refund(agent)["allowed"]
    primary.stop()
    standby.start()
    standby.promote()

    assert approvals.refund(agent)["review"] == approvals.approve(second, held) == "pending"
    vigil.stop()

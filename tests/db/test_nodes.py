"""Several nodes on one PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api
from tests.support.waiting import eventually
from vigil.ledger.store import lock

pytestmark = pytest.mark.postgres_only

CALL = {"tool": "pay", "args": {}}
EVENT = {"event": "gate.alert", "data": {"agent_id": "assistant"}}


@pytest.fixture
def nodes(start_vigil):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(lambda _: start_vigil(), range(3)))


def test_nodes_that_start_together_migrate_once_and_make_one_org(nodes):
    assert sum(node.server.first_key is not None for node in nodes) == 1
    assert len(nodes[0].items("/ledger")) == 2


def test_a_change_on_one_node_binds_the_others_from_their_next_request(nodes):
    first, second, _ = nodes
    first.put("/policy", "default: pass")
    agent = Api(second.url, first.agent().key)
    assert agent.post("/actions", CALL)["allowed"]

    first.put("/policy", "default: deny")
    assert agent.post("/actions", CALL)["gate_status"] == "deny"
    first.post("/agents/assistant/collapse")
    assert agent.post("/actions", CALL)["gate_status"] == "collapse"
    first.delete(f"/keys/{agent.get('/keys/self')['id']}")
    assert agent.request("POST", "/actions", CALL).status == 401


def test_a_waiter_hears_of_a_verdict_given_on_another_node(nodes):
    first, second, _ = nodes
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(first.agent().post, "/actions", CALL | {"wait": 60})
        [held] = eventually(lambda: second.items("/actions"))
        second.post(f"/actions/{held['action_id']}/review", {"outcome": "released"})

        assert waiting.result()["allowed"]


def test_a_release_is_used_once_across_nodes(nodes):
    key = nodes[0].agent().key
    agents = [Api(node.url, key) for node in nodes] * 5
    held = agents[0].post("/actions", CALL)
    nodes[1].post(f"/actions/{held['action_id']}/review", {"outcome": "released"})
    with ThreadPoolExecutor(15) as pool:
        answers = list(pool.map(lambda agent: agent.post("/actions", CALL), agents))

    assert sum(answer["allowed"] for answer in answers) == 1


def test_nodes_share_the_sending_and_repeat_nothing(nodes, receiver):
    webhook = nodes[0].webhook(receiver.url, max_concurrency=4)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda node: node.post("/events", [EVENT] * 100), nodes * 4))
    eventually(lambda: nodes[0].get(f"/webhooks/{webhook['id']}")["pending"] == 0)

    assert len(receiver.requests) == len({one.json["id"] for one in receiver.requests}) == 1200


def test_a_node_reconnects_by_itself_without_failing_a_request(vigil, postgres):
    vigil.publish()
    database = vigil.settings.database_url.rpartition("/")[2]
    others = f"FROM pg_stat_activity WHERE datname = '{database}' AND state = 'idle'"
    assert postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}")

    assert vigil.publish()["event_id"] == 2


def test_a_release_does_not_outlive_its_expiry_by_waiting_for_the_lock(vigil, postgres):
    agent = vigil.agent()
    held = agent.post("/actions", CALL)
    vigil.post(f"/actions/{held['action_id']}/review", {"outcome": "released"})
    with ThreadPoolExecutor() as pool:
        with vigil.services.db.store.direct(write=True) as other_node:
            lock(other_node, 1)
            using = pool.submit(agent.post, "/actions", CALL)
            eventually(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
            vigil.advance("1h")

        assert not using.result()["allowed"]

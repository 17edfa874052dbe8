"""A counter grows in the commit of each call that may run, and by nothing else."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api
from tests.support.counters import budget, pay, payment, spent
from tests.support.grants import review
from tests.support.waiting import eventually

ASKS = {"id": "asks", "when": "has(args.unusual)", "then": "ask"}
HOLDS = {"id": "holds", "when": "has(args.to)", "then": "hold", "grant": '"paying " + args.to'}


@pytest.fixture
def agent(vigil):
    return vigil.agent()


def stored(vigil, sql="SELECT * FROM counters"):
    return vigil.call(vigil.services.db.read, lambda tx: tx.all(sql))


def test_racing_calls_spend_a_budget_exactly(vigil, agent, start_vigil, engine):
    nodes = [vigil, *(start_vigil() for _ in range(2 * (engine == "postgres")))]
    vigil.put("/policy", budget(5))

    def race(number):
        return Api(nodes[number % len(nodes)].url, agent.key).request(
            "POST", "/actions", payment(0.1)
        )

    with ThreadPoolExecutor(200) as pool:
        replies = list(pool.map(race, range(200)))

    told = Counter((reply.status, reply.json.get("gate_status")) for reply in replies)
    assert told == {(200, "pass"): 50, (200, "deny"): 150}
    assert spent(vigil, agent) == 5
    assert len(stored(vigil)) == 1


def test_a_rule_a_release_and_a_grant_each_count_a_call_once(vigil, agent):
    alerts = {"id": "alerts", "when": "has(args.loud)", "then": "alert"}
    vigil.put("/policy", budget(2000, rules=[HOLDS, alerts]))
    assert pay(agent, 1)["allowed"] and pay(agent, 2, loud=True)["allowed"]
    held = pay(agent, 10, to="acme")
    review(vigil, pay(agent, 500, to="rival"), "rejected")
    assert not any(pay(agent, *call)["allowed"] for call in [(2001,), (-1,), ("1",)])
    assert not pay(agent, 10, to="acme")["allowed"]
    review(vigil, held, grant="1h")
    assert spent(vigil, agent) == 3

    assert pay(agent, 10, to="acme")["action_id"] == held["action_id"]
    assert pay(agent, 100, to="acme")["allowed"]
    assert spent(vigil, agent) == 113


@pytest.mark.parametrize("how", [{}, {"unusual": True}], ids=["allowed", "asked"])
def test_a_repeated_request_is_counted_once(vigil, agent, how):
    vigil.put("/policy", budget(5, rules=[ASKS]))
    call, ticket = payment(3, **how) | {"can_ask": True}, {"Idempotency-Key": "once"}

    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: agent.post("/actions", call, ticket), range(4)))

    assert answers == [answers[0]] * 4
    assert spent(vigil, agent) == 3
    if how:
        assert agent.request("POST", "/actions", payment(3, **how), ticket).status == 409


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("per", "grown"), [("agent", 2), ("conversation", 2), ("org", 0), ("args.customer", 0)]
)
def test_an_ask_grows_only_the_agents_own_counters(vigil, agent, per, grown):
    vigil.put("/policy", budget(per=per, rules=[ASKS]))
    call = payment(2, unusual=True, customer="7") | {"can_ask": True}

    assert agent.post("/actions", call)["gate_status"] == "ask"
    assert spent(vigil, agent, customer="7") == grown


@pytest.mark.parametrize(
    ("per", "expected"),
    [("conversation", 1), ("agent", 3), ("owner", 7), ("org", 15), ("args.customer", 9)],
)
def test_a_counter_is_shared_by_the_calls_that_have_its_key(vigil, per, expected):
    def agent_of(org, agent_id, person):
        wanted = {"name": agent_id, "scopes": ["agent"], "agent_id": agent_id, "person": person}
        return Api(org.url, org.post("/keys", wanted)["key"])

    other_org = vigil.new_org("other")
    for org in (vigil, other_org):
        org.put("/policy", budget(100, per=per))
    first = agent_of(vigil, "first", "owner-a")
    pay(first, 1, customer="7")
    pay(first, 2, "later", customer="8")
    pay(agent_of(vigil, "second", "owner-a"), 4, customer="8")
    pay(agent_of(vigil, "third", "owner-b"), 8, customer="7")
    pay(agent_of(other_org, "first", "owner-a"), 16, customer="7")

    assert spent(vigil, first, customer="7") == expected


def test_an_agent_has_its_owner_whichever_key_it_uses(vigil, agent):
    vigil.put("/policy", budget(per="owner"))
    assert pay(agent, 1)["gate_status"] == "deny"

    owned = {"name": "owned", "scopes": ["agent"], "agent_id": "assistant", "person": "owner-a"}
    vigil.post("/keys", owned)

    assert pay(agent, 1)["allowed"]
    assert vigil.agent("*").post("/actions", payment(2) | {"agent_id": "assistant"})["allowed"]
    assert spent(vigil, agent) == 3
    assert [one["owner"] for one in vigil.items("/agents")] == ["owner-a"]


def test_the_window_slides_and_outlasts_a_restart(vigil, agent):
    vigil.put("/policy", budget())
    pay(agent, 3)
    vigil.advance("12h")
    pay(agent, 2)
    vigil.restart()
    vigil.advance("11h59m")
    assert not pay(agent, 0.01)["allowed"]

    vigil.advance("16m")

    assert spent(vigil, agent) == 2
    assert pay(agent, 3)["allowed"] and not pay(agent, 0.01)["allowed"]


def test_a_row_shows_neither_its_key_nor_its_amounts(vigil, agent):
    vigil.put("/policy", budget(10**9, per="args.customer"))
    pay(agent, 123456789, customer="customer-4711")
    pay(agent, 10**9, customer="customer-4711", to="anyone")
    spent(vigil, agent, customer="customer-4711")

    rows = repr([stored(vigil), stored(vigil, "SELECT * FROM holds")])
    assert "customer-4711" not in rows and "123456789" not in rows


def test_rows_are_deleted_once_they_have_expired_or_lost_their_policy(vigil, agent, monkeypatch):
    def rows_after_a_sweep(count):
        vigil.restart()  # A job runs at once when the server starts.
        eventually(lambda: len(stored(vigil)) == count)

    monkeypatch.setattr("vigil.gate.records.counters._ROWS_AT_ONCE", 2)
    for name, over in {"brief": "1h", "lengthened": "1h", "lasting": None, "gone": "9d"}.items():
        vigil.put(f"/policy?name={name}", budget(per="conversation", over=over))
    for conversation in range(5):
        pay(agent, 1, conversation)
    vigil.put("/policy?name=lengthened", budget(per="conversation", over="7d"))
    vigil.delete("/policy?name=gone")
    rows_after_a_sweep(15)
    vigil.advance("1h2m")
    rows_after_a_sweep(10)
    vigil.advance("29d")
    pay(agent, 1, 0)
    vigil.advance("8d")
    rows_after_a_sweep(1)

    assert not pay(agent, 3.5, 0)["allowed"] and pay(agent, 3, 0)["allowed"]


@pytest.mark.one_engine
def test_new_keys_are_charged_to_the_share_of_the_agent_that_makes_them(start_vigil):
    vigil = start_vigil(key_storage=2048)
    vigil.put("/policy", budget(1000, per="args.customer"))
    hostile, honest = vigil.agent("hostile"), vigil.agent("honest")

    replies = [
        hostile.request("POST", "/actions", payment(1, customer=str(number)))
        for number in range(30)
    ]

    allowed = sum(reply.status == 200 for reply in replies)
    assert replies[-1].status == 429 and 8 <= allowed == len(stored(vigil)) < 15
    assert all(pay(honest, 1, customer="regular")["allowed"] for _ in range(30))

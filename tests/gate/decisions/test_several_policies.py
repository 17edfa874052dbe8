"""Every enforcing policy that covers an agent judges its calls, and each must be satisfied."""

from datetime import datetime, timedelta

import pytest

from tests.support.api import Api
from tests.support.counters import budget, objections, pay, spent
from tests.support.grants import entries, review


def paying(then, default="pass", **fields):
    """Each such policy has the same rule id and the same grant text."""
    rule = {"id": "payments", "when": 'tool == "pay"', "then": then}
    grant = {"grant": '"paying"'} if then == "hold" else {}
    return {"default": default, "rules": [rule | grant], **fields}


def push(vigil, **policies):
    return {
        name: vigil.put(f"/policy?name={name}", policy)["policy_digest"]
        for name, policy in policies.items()
    }


def objectors(vigil, held):
    return sorted(one["policy"] for one in objections(vigil, held))


@pytest.fixture
def agent(vigil):
    return vigil.agent("support-1")


def test_the_strictest_of_the_policies_that_cover_the_agent_decides(vigil, agent):
    digests = push(
        vigil,
        baseline=paying("alert", "abstain"),
        support=paying("pass", agents=["support-*"]),
        billing=paying("deny", agents=["billing"]),
        trial=paying("collapse", mode="shadow"),
    )

    def ruling(agent, tool):
        answer = agent.post("/actions", {"tool": tool, "args": {}})
        return answer["gate_status"], answer["policy_digest"]

    assert ruling(agent, "pay") == ("alert", digests["baseline"])
    assert ruling(agent, "read") == ("pass", digests["support"])
    assert ruling(vigil.agent("billing"), "pay") == ("deny", digests["billing"])
    assert {ruling(vigil.agent("stray"), tool)[0] for tool in ("pay", "read")} == {"hold"}


def test_a_hold_has_every_policys_objections_and_the_shortest_timeout(vigil, agent):
    push(vigil, a=paying("hold", hold_timeout="2h"), b=paying("hold", hold_timeout="10m"))

    held = pay(agent, 1)

    action = vigil.get(f"/actions/{held['action_id']}")
    opened, expires = (datetime.fromisoformat(action[at]) for at in ("created_at", "expires_at"))
    assert objectors(vigil, held) == ["a", "b"] and expires - opened == timedelta(minutes=10)
    review(vigil, held)
    assert pay(agent, 1)["allowed"]


def test_a_release_does_not_satisfy_a_rule_of_the_same_name_in_another_policy(vigil, agent):
    push(vigil, a=paying("hold"))
    review(vigil, pay(agent, 1))
    push(vigil, b=paying("hold"))

    again = pay(agent, 1)

    assert again["review"] == "pending" and objectors(vigil, again) == ["a", "b"]


@pytest.mark.parametrize("change", ["push", "remove"])
def test_each_policy_needs_its_own_grant_and_a_change_ends_only_its_own(vigil, agent, change):
    push(vigil, a=paying("hold"))
    review(vigil, pay(agent, 1), grant="1h")
    push(vigil, b=paying("hold"))
    held = pay(agent, 2)
    assert not held["allowed"]
    review(vigil, held, grant="1h")
    stale = pay(agent, 3, "other")
    assert pay(agent, 3)["allowed"] and len(entries(vigil, "grant.used")[-1]["grant_ids"]) == 2

    if change == "push":
        push(vigil, b=paying("hold", hold_timeout="2h"))
    else:
        vigil.delete("/policy?name=b")

    assert [grant["policy"] for grant in vigil.items("/grants")] == ["a"]
    assert pay(agent, 4)["allowed"] == (change == "remove")
    offer = vigil.get(f"/actions/{stale['action_id']}")["grant_offer"]
    assert [covered["policy"] for covered in offer["covers"]] == ["a"]


def test_a_call_that_another_policy_stops_is_not_counted(vigil, agent):
    push(vigil, team=budget(), baseline=paying("deny", "abstain"))
    assert not pay(agent, 1)["allowed"]
    push(vigil, baseline=paying("hold", "abstain"))
    review(vigil, pay(agent, 2))
    assert spent(vigil, agent) == 0

    assert pay(agent, 2)["allowed"] and spent(vigil, agent) == 2


def test_a_policy_that_cannot_be_loaded_stops_only_the_agents_that_it_covers(vigil, agent):
    def damage(tx):
        tx.run("UPDATE policies SET document = ? WHERE name <> 'lenient'", b"rules: 1")

    strict = paying("deny", agents=["support-*"])
    push(vigil, lenient=paying("pass"), strict=strict, trial=paying("deny", mode="shadow"))
    vigil.call(vigil.services.db.write, damage)
    vigil.restart()

    for _ in range(2):
        reply = agent.request("POST", "/actions", {"tool": "pay", "args": {}})
        assert reply.status == 503 and "cannot be loaded: strict" in reply.message
    assert pay(vigil.agent("billing"), 1)["allowed"]
    vigil.delete("/policy?name=strict")
    assert pay(agent, 1)["allowed"]


@pytest.mark.postgres_only
def test_a_change_on_one_node_binds_the_next_call_on_another(vigil, agent, start_vigil):
    elsewhere = Api(start_vigil().url, agent.key)
    push(vigil, team=budget())
    assert pay(elsewhere, 5)["allowed"] and not pay(elsewhere, 1)["allowed"]

    vigil.delete("/policy?name=team")
    push(vigil, team=budget())
    assert pay(elsewhere, 1)["allowed"] and spent(vigil, agent) == 1

    push(vigil, baseline=paying("deny", "abstain"))
    assert not pay(elsewhere, 1)["allowed"]

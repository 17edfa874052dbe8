"""What format 2 adds: named policies, counters, grants, people and approvals."""

from tests.support.api import Api
from tests.support.history import read_lists
from tests.support.waiting import eventually

POLICY = """
agents: [team]
default: pass
hold_timeout: 30d
counters:
  spent: {when: has(args.amount), add: args.amount, per: owner, over: 24h}
rules:
  - {id: budget, when: has(args.amount) && counters.spent + args.amount > 1, then: deny}
  - {id: granted, when: has(args.page), then: hold, grant: '"reading pages"'}
  - {id: two, when: has(args.vault), then: hold, review: {by: [finance], approvals: 2}}
"""
LISTS = ["/policies", "/grants", "/people", "/groups"]


def read(agent, **args):
    call = {"tool": "read", "args": args, "context": {"conversation_id": "first"}}
    return agent.post("/actions", call)


def release(reviewer, hold, **fields):
    return reviewer.post(f"/actions/{hold['action_id']}/review", {"outcome": "released", **fields})


def make_team(vigil):
    """Leaves most of a budget spent, a live grant, and one approval of two. Returns the keys."""
    vigil.put("/policy?name=team", POLICY)
    vigil.put("/policy?name=trial", "{agents: [team], mode: shadow, default: deny}")
    vigil.put("/groups?name=finance", {"scopes": ["review"]})
    agent = vigil.new_key("agent", agent_id="team", person="owner@example.com")
    first, second = (
        vigil.new_key("review", person=f"{name}@example.com", groups=["finance"])
        for name in ("first", "second")
    )
    read(agent, amount=0.7)
    release(first, read(agent, page=1), grant="24h")
    release(first, read(agent, vault=1))
    eventually(lambda: vigil.get("/policy/shadow?name=trial")["judged"] == 3)
    return {"agent": agent.key, "approver": second.key}


def read_team_back(vigil):
    return read_lists(vigil, LISTS)


def assert_the_team_goes_on(vigil, keys):
    agent, approver = Api(vigil.url, keys["agent"]), Api(vigil.url, keys["approver"])
    assert [read(agent, amount=amount)["allowed"] for amount in (0.4, 0.3)] == [False, True]
    assert read(agent, page=2)["allowed"]
    assert release(approver, read(agent, vault=1))["review"] == "released"
    assert read(agent, vault=1)["allowed"]

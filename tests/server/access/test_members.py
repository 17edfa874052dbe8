"""What a member may do with keys, and what they see of their own and others' calls."""

import random

import pytest

from tests.support.api import Api

PREFIX = "member:ana@example.com:"
CALL = {"tool": "read", "args": {}}


@pytest.fixture
def member(vigil):
    return vigil.new_key("member", person="ana@example.com")


def key_for(name, prefix=PREFIX, **more):
    return {"name": name, "scopes": ["agent"], "agent_id": prefix + name, **more}


def refusal(member, body):
    reply = member.request("POST", "/keys", body)
    return reply.status, reply.message


@pytest.mark.one_engine
def test_a_member_makes_only_agent_keys_of_their_own(vigil, member):
    for change in [
        {"agent_id": "laptop"},
        {"agent_id": "*"},
        {"agent_id": "member:ana@example.com.au:laptop"},
        {"agent_id": PREFIX.upper() + "laptop"},
        {"person": "someone"},
        {"groups": ["finance"]},
        {"scopes": ["agent", "review"]},
        {"scopes": ["member"], "agent_id": None, "person": "ana@example.com"},
    ]:
        status, message = refusal(member, key_for("laptop") | change)
        assert status == 403 and PREFIX in message, change
    assert refusal(member, key_for("laptop", agent_id=PREFIX))[0] == 422
    assert refusal(member, key_for("laptop", policies=["a"], agents=["*"]))[0] == 422

    made = [member.post("/keys", key_for("laptop", person="ANA@example.com")) for _ in range(2)]
    assert [key["name"] for key in made] == [f"{PREFIX}laptop", f"{PREFIX}laptop-2"]
    assert {key["person"] for key in made} == {"ana@example.com"}


@pytest.mark.one_engine
def test_no_prefix_begins_another(vigil):
    handles = ["a", "a:", "a:b", "a%3A", "a%3Ab", "a%", "ab", ":", "a::"]
    prefixes = [
        vigil.new_key("member", person=handle).get("/keys/self")["agent_prefix"]
        for handle in handles
    ]
    assert [sum(one.startswith(prefix) for one in prefixes) for prefix in prefixes] == [1] * 9


def test_a_member_takes_over_no_agent(vigil, member):
    vigil.agent("*").post("/actions", CALL | {"agent_id": f"{PREFIX}acted"})
    vigil.delete(f"/keys/{vigil.agent(f'{PREFIX}keyed').get('/keys/self')['id']}")
    member.delete(f"/keys/{member.post('/keys', key_for('given-away'))['id']}")
    vigil.delete(f"/keys/{vigil.post('/keys', key_for('given-away', person='other'))['id']}")

    for name in ("acted", "keyed", "given-away"):
        status, message = refusal(member, key_for(name))
        assert status == 409 and "not yours" in message


@pytest.mark.parametrize("ending", ["revoked", "expired"])
def test_an_agent_keeps_its_owner_history_and_collapse_without_a_key(vigil, member, ending):
    key = member.post("/keys", key_for("laptop", expires_at="1h"))
    Api(vigil.url, key["key"]).post("/actions", CALL)
    vigil.post(f"/agents/{PREFIX}laptop/collapse")
    member.delete(f"/keys/{key['id']}") if ending == "revoked" else vigil.advance("1h")

    [agent] = member.items("/agents")
    assert (agent["owner"], agent["state"]) == ("ana@example.com", "collapsed")
    assert [action["tool"] for action in member.items("/actions")] == ["vigil:collapse", "read"]
    for name in ("laptop", "fresh"):
        status, message = refusal(member, key_for(name))
        assert status == 403 and "collapsed" in message
    vigil.post(f"/agents/{PREFIX}laptop/restore")
    member.post("/keys", key_for("laptop"))


def test_a_members_keys_and_agents_are_limited(vigil, member):
    def make_and_revoke(name):
        member.delete(f"/keys/{member.post('/keys', key_for(name))['id']}")

    for number in range(10):
        member.post("/keys", key_for(f"first-{number}", expires_at="1m"))
    assert "10 keys" in refusal(member, key_for("first-0"))[1]
    vigil.advance("1m")
    for number in range(10):
        make_and_revoke(f"second-{number}")
    assert "20 agents" in refusal(member, key_for("third"))[1]
    for _ in range(10):
        make_and_revoke("first-0")
    assert "30 keys in a day" in refusal(member, key_for("first-0"))[1]
    vigil.advance("1d")
    make_and_revoke("first-0")


def test_a_members_lists_are_the_reviewers_less_what_does_not_concern_them(vigil):
    rules = [
        {"id": group, "when": f"tool in ['{group}', 'both']", "then": "hold"}
        | {"review": {"by": [group]}}
        for group in ("finance", "legal", "sales")
    ]
    vigil.put("/policy", {"default": "pass", "rules": rules})
    member = vigil.new_key("member", person="ana", groups=["finance", "legal", "unused"])
    owners = {"own-1": "ana", "own-2": "ana", "theirs": "other"}
    agents = [vigil.new_key("agent", agent_id=name, person=owners[name]) for name in owners]
    draw = random.Random(1)
    for number in range(50):
        tool = draw.choice(["finance", "legal", "sales", "both", "read"])
        answer = draw.choice(agents).post("/actions", {"tool": tool, "args": {"number": number}})
        if answer["review"] and number % 4 == 0:
            vigil.post(f"/actions/{answer['action_id']}/review", {"outcome": "rejected"})

    for query in [
        "",
        "review=open",
        "review=rejected&agent_id=theirs",
        "agent_id=own-1",
        "tool=both&review=pending",
        "rule=sales",
        "gate_status=pass",
    ]:
        expected = [
            (action["action_id"], action["args"])
            for action in vigil.items(f"/actions?{query}")
            if action["agent_id"] != "theirs" or action["tool"] in ("finance", "legal", "both")
        ]
        shown = member.items(f"/actions?{query}&limit=3")
        assert [(action["action_id"], action["args"]) for action in shown] == expected != [], query

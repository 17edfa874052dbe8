import itertools
import random
from urllib.parse import urlencode

import pytest

from tests.support.waiting import eventually
from vigil.gate.records import action_search

POLICY = """
default: pass
rules:
  - {id: large, when: args.amount > 8, then: deny}
  - {id: medium, when: args.amount > 5, then: hold}
  - {id: small, when: args.amount > 3, then: pass}
"""
FILTERS = {
    "agent_id": ["one", "two"],
    "tool": ["pay", "mail", "never called"],
    "gate_status": ["pass", "hold", "deny"],
    "rule": ["medium", "small"],
    "conversation_id": ["a", "b"],
    "review": ["open", "rejected"],
}


def call(agent, tool="pay", amount=0, conversation=None, **args):
    body = {"tool": tool, "args": {"amount": amount, **args}}
    return agent.post("/actions", body | {"context": {"conversation_id": conversation}})[
        "action_id"
    ]


def found(key, **query):
    return [action["action_id"] for action in key.items(f"/actions?{urlencode(query)}")]


def matches(action, query):
    review = {"pending": "open", "escalated": "open"}.get(action["review"], action["review"])
    return query.items() <= (action | action["context"] | {"review": review}).items()


def test_any_filters_together_give_exactly_the_matching_actions(vigil, monkeypatch):
    monkeypatch.setattr(action_search, "_SAMPLE", 5)  # Each index then gets to be the rarest.
    chance, other_org = random.Random(0), vigil.new_org("other")
    for org in (vigil, other_org):
        org.put("/policy", POLICY)
        agents = [org.agent("one"), org.agent("two")]
        for number in range(80 if org is vigil else 10):
            tool, conversation = chance.choice(["pay", "mail"]), chance.choice(["a", "b", None])
            call(chance.choice(agents), tool, chance.randrange(11), conversation, number=number)
    for hold, outcome in zip(
        found(vigil, review="open")[::2], itertools.cycle(["rejected", "escalated"])
    ):
        vigil.post(f"/actions/{hold}/review", {"outcome": outcome})
    everything, hits = vigil.items("/actions"), 0

    for size in range(1, len(FILTERS) + 1):
        for names in itertools.combinations(FILTERS, size):
            for _ in range(3):
                query = {name: chance.choice(FILTERS[name]) for name in names}
                expected = [one["action_id"] for one in everything if matches(one, query)]
                assert found(vigil, **query, limit=7) == expected, query
                hits += bool(expected)
    assert hits > 50


def test_only_a_reviewer_can_ask_for_a_conversation(vigil):
    agent = vigil.agent()
    numbered = call(agent, conversation=12)

    assert found(vigil.new_key("review"), conversation_id="12") == [numbered]
    for key in (agent, vigil.new_key("read")):
        right, wrong = (key.request("GET", f"/actions?conversation_id={id}") for id in (12, 13))
        assert (right.status, right.body) == (403, wrong.body)


def test_an_erased_context_cannot_be_guessed_through_the_filter(start_vigil):
    vigil = start_vigil(keep_args=60_000)
    vigil.put("/policy", POLICY)
    action_id = call(vigil.agent(), conversation="secret")
    assert found(vigil, conversation_id="secret") == [action_id]
    vigil.advance("2m")
    eventually(lambda: vigil.get(f"/actions/{action_id}")["args"] is None)
    assert found(vigil, conversation_id="secret") == []


def test_an_agent_filters_only_its_own_calls_by_either_spelling_of_a_tool(vigil):
    mine = vigil.agent("mine")
    own = call(mine, "mcp__bank__admin.wipe")
    call(vigil.agent("other"), "mcp__bank__admin.wipe")

    for spelling in ("mcp__bank__admin.wipe", "mcp__bank__admin_wipe"):
        assert found(mine, tool=spelling) == [own]


@pytest.mark.one_engine
@pytest.mark.parametrize("query", ["verdict=deny", "gate_status=denied", "tool=", "rule=%00"])
def test_a_wrong_filter_is_named(vigil, query):
    reply = vigil.request("GET", f"/actions?{query}")
    assert reply.status == 422 and query.partition("=")[0] in reply.message

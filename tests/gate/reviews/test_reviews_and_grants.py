"""A grant is no way round a `review`."""

import pytest

from tests.support.approvals import approve, person
from tests.support.grants import give, shell_call, submit

POLICY = """\
default: pass
shell: {Bash: command}
rules:
  - {id: pay, when: 'command.program == "pay"', then: hold, grant: '"paying"', review: %s}
  - {id: push, when: 'command.program == "push"', then: hold, grant: '"pushing"'}
"""


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY % "{by: [finance]}")
    return vigil.agent()


def test_a_rule_that_needs_several_offers_no_grant(vigil, agent):
    vigil.put("/policy", POLICY % "{by: [finance], approvals: 2}")
    held = submit(agent, "pay 1; push")
    first, second = (person(vigil, handle, "finance") for handle in ("first", "second"))

    assert vigil.get(f"/actions/{held['action_id']}")["grant_offer"] is None
    assert [approve(first, held, grant="1h"), approve(first, held)] == [422, "pending"]
    assert [approve(second, held, grant="1h"), approve(second, held)] == [422, "released"]
    assert vigil.items("/grants") == []


def test_only_someone_who_can_release_alone_gives_one(vigil, agent):
    held, outsider = submit(agent, "pay 1; push"), person(vigil, "outsider")

    assert approve(outsider, held, grant="1h") == 422
    assert approve(outsider, submit(agent, "pay 1"), grant="1h") == 403


def test_a_grant_covers_no_call_that_its_giver_could_not_release(vigil, agent):
    def allowed(command, requester):
        context = {"conversation_id": "first", "requester": requester}
        return agent.post("/actions", shell_call(command) | {"context": context})["allowed"]

    give(person(vigil, "giver", "finance"), agent, "pay 1")
    give(person(vigil, "pusher"), agent, "push 1")

    assert allowed("pay 2", "other") and allowed("pay 2; push", "other")
    assert allowed("push 2", "pusher")
    assert not allowed("pay 3", "Giver") and not allowed("pay 3; push", "pusher")
    vigil.new_key("agent", agent_id="assistant", person="giver")
    assert not allowed("pay 4", "other")

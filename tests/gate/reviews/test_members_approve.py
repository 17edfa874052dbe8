"""A member decides only what names them."""

import pytest

from tests.support.approvals import POLICY, approval, approve, person, refund, withdraw

PLAIN = "{default: abstain, rules: [{id: plain, when: 'true', then: hold}]}"


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.new_key("agent", agent_id="support", person="owner")


def member(vigil, handle, *groups):
    return person(vigil, handle, *groups, scope="member")


def test_those_who_are_named_approve_and_withdraw(vigil, agent):
    held = refund(agent)
    first, second = (member(vigil, handle, "finance") for handle in ("first", "second"))
    owner, outsider = member(vigil, "owner"), member(vigil, "outsider", "sales")

    for outcome in ("released", "rejected", "escalated"):
        assert [approve(one, held, outcome=outcome) for one in (owner, outsider)] == [403, 404]
    assert approval(first, held)["can_reject"] and not approval(owner, held)["can_reject"]
    assert [approve(one, held) for one in (first, second)] == ["pending", "released"]
    assert [withdraw(one, held).status for one in (owner, outsider, first)] == [403, 404, 200]


def test_an_owner_cannot_release_what_another_rule_holds(vigil, agent):
    vigil.put("/policy", POLICY.replace("[finance], approvals: 2", "[owner]"))
    owner = member(vigil, "owner")
    assert approve(owner, refund(agent, 9001)) == "released"
    vigil.put("/policy?name=baseline", PLAIN)

    assert not refund(agent, 9001)["allowed"]
    assert approve(owner, refund(agent, 1)) == 403
    held = refund(agent)
    assert approve(owner, held) == "pending"
    assert approve(person(vigil, "reviewer"), held) == "released"
    assert refund(agent)["allowed"]


def test_an_approval_ends_when_its_key_expires(vigil, agent):
    held = refund(agent)
    brief = vigil.new_key("member", person="first", groups=["finance"], expires_at="10m")
    approve(brief, held)
    vigil.advance("10m")

    assert approve(member(vigil, "second", "finance"), held) == "pending"

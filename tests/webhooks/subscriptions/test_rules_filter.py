"""A webhook's `rules` choose among events by the rules behind them."""

import pytest

from tests.support.commands import run
from tests.support.grants import review
from tests.support.waiting import eventually

POLICY = """\
default: hold
rules:
  - {id: large, when: 'args.amount > 100', then: hold}
  - {id: refund-large, when: 'tool == "refund" && args.amount > 100', then: hold}
  - {id: refund-huge, when: 'tool == "refund" && args.amount > 9000', then: deny}
"""
WANTED = ["gate.hold", "review.escalated", "review.rejected", "gate.alert", "gate.alert"]


def make_events(vigil):
    vigil.put("/policy", POLICY)
    agent = vigil.agent()
    for tool, amount in (("pay", 500), ("refund", 5), ("refund", 500)):
        held = agent.post("/actions", {"tool": tool, "args": {"amount": amount}})
        review(vigil, held, "escalated")
        review(vigil.new_key("review"), held, "rejected")
    assert vigil.get(f"/actions/{held['action_id']}")["rule"] == "large"
    agent.post("/actions", {"tool": "refund", "args": {"amount": 9001}})
    for rule in ("refund-elsewhere", "Refund-other", ["refund-listed"], None):
        vigil.publish(rule=rule)
    vigil.post("/agents/assistant/collapse", {})
    return held


@pytest.mark.parametrize("replayed", [False, True])
def test_only_events_of_matching_rules_arrive_with_the_usual_data(vigil, receiver, replayed):
    held = make_events(vigil) if replayed else None
    webhook = vigil.webhook(receiver.url, rules=["refund-*"])
    if replayed:
        vigil.post(f"/webhooks/{webhook['id']}/replay", {"since": "1h"})
        eventually(lambda: not vigil.get(f"/webhooks/{webhook['id']}")["replaying"])
    else:
        held = make_events(vigil)

    assert [one["event"] for one in reversed(vigil.deliveries(webhook))] == WANTED
    bodies = sorted((one.json["data"] for one in receiver.wait_for(5)), key=lambda d: d["event_id"])
    assert {data["action_id"] for data in bodies[:3]} == {held["action_id"]}
    assert not {"rule", "rules"} & {name for data in bodies[:4] for name in data}


@pytest.mark.one_engine
def test_the_filter_is_set_and_cleared_by_command_and_narrows_that_of_agents(vigil, receiver):
    webhook = vigil.webhook(receiver.url, agents=["billing"])
    path = f"/webhooks/{webhook['id']}"

    run(vigil.env, "webhooks", "update", webhook["id"], "--rule", "a*", "--rule", "b")
    for agent_id, rule in (("billing", "b"), ("billing", "c"), ("other", "b")):
        vigil.publish(agent_id=agent_id, rule=rule)

    assert vigil.get(path)["rules"] == ["a*", "b"]
    assert len(vigil.deliveries(webhook)) == 1
    run(vigil.env, "webhooks", "update", webhook["id"], "--clear", "rules")
    assert vigil.get(path)["rules"] is None

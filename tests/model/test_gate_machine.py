"""Any order of calls, verdicts, collapses, policy changes and waits gives what the model gives."""

from collections import Counter

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from tests.model.gate_model import HOLD_TIMEOUT, OPEN, GateModel
from tests.model.machine import ServerMachine, explore, settles

AGENTS = ["billing", "support"]
VERDICTS = {"pay": "hold", "read": "pass", "mail": "alert", "drop": "deny", "wipe": "collapse"}

agents = st.sampled_from(AGENTS)
reviewers = st.sampled_from(["reviewer", "on-call"])
recent = st.integers(0, 2)


class GateMachine(ServerMachine):
    def __init__(self, vigil):
        super().__init__(vigil)
        self.model = GateModel(AGENTS, dict(VERDICTS))
        self.keys = {name: self.org.agent(name) for name in AGENTS}
        self.keys |= {
            name: self.org.new_key("review", name=name) for name in ("reviewer", "on-call")
        }
        self.action_ids = set()
        self.change_policy("hold")
        for agent in AGENTS:
            self.call(agent, "pay", 1)

    @rule(agent=agents, tool=st.sampled_from(list(VERDICTS)), amount=st.integers(1, 2))
    def call(self, agent, tool, amount):
        answer = self.keys[agent].post("/actions", {"tool": tool, "args": {"amount": amount}})
        allowed, status, hold = self.model.submit(agent, tool, amount)
        told = (answer["allowed"], answer["gate_status"], answer["review"])
        assert told == (allowed, status, hold and hold.review)
        if hold and hold.action_id:
            assert answer["action_id"] == hold.action_id
        else:
            assert answer["action_id"] not in self.action_ids
        self.action_ids.add(answer["action_id"])
        if hold:
            hold.action_id = answer["action_id"]

    @rule(which=recent)
    def call_again(self, which):
        self.call(*self._hold(which).call)

    @rule(
        which=recent,
        outcome=st.sampled_from(["released", "escalated", "rejected"]),
        reviewer=reviewers,
    )
    def review(self, which, outcome, reviewer):
        hold = self._hold(which)
        path = f"/actions/{hold.action_id}/review"
        reply = self.keys[reviewer].request("POST", path, {"outcome": outcome})
        assert reply.status in self.model.review(hold, outcome, reviewer)

    @rule(agent=agents, amount=st.integers(1, 2), reviewer=reviewers)
    def call_and_release(self, agent, amount, reviewer):
        self.call(agent, "pay", amount)
        self.review(0, "released", reviewer)

    @rule(agent=agents, briefly=st.booleans())
    def collapse(self, agent, briefly):
        self.org.post(f"/agents/{agent}/collapse", {"note": "drill"})
        self.model.collapse(agent)
        if briefly:
            self.restore(agent)

    @precondition(lambda self: any(agent.collapsed for agent in self.model.agents.values()))
    @rule(agent=agents)
    def restore(self, agent):
        self.org.post(f"/agents/{agent}/restore", {"note": "checked"})
        self.model.restore(agent)

    @rule(paying=st.sampled_from(["hold", "hold", "deny", "pass"]))
    def change_policy(self, paying):
        self.model.verdicts["pay"] = paying
        rules = [
            {"id": tool, "when": f'tool == "{tool}"', "then": then}
            for tool, then in self.model.verdicts.items()
        ]
        self.org.put("/policy", {"hold_timeout": f"{HOLD_TIMEOUT}m", "rules": rules})

    @rule(minutes=st.sampled_from([20, 40, 60]))
    def wait(self, minutes):
        self.move_clock(minutes)
        self.model.advance(minutes)

    @invariant()
    def holds_match(self):
        def shown():
            return {
                action["action_id"]: (action["review"], action["reviewer"], bool(action["used_at"]))
                for action in self.org.items("/actions?limit=1000")
                if action["review"]
            }

        holds = self.model.holds
        settles(shown, {hold.action_id: (hold.review, hold.reviewer, hold.used) for hold in holds})

    @invariant()
    def agents_match(self):
        def shown():
            return {
                agent["agent_id"]: (agent["state"], agent["open_holds"], agent["bii"])
                for agent in self.org.items("/agents")
            }

        expected = {
            name: (
                "collapsed" if agent.collapsed else "active",
                sum(hold.agent == name and hold.review in OPEN for hold in self.model.holds),
                pytest.approx(self.model.bii(name), abs=0.01),
            )
            for name, agent in self.model.agents.items()
        }
        settles(shown, expected)

    @invariant()
    def events_match(self):
        def shown():
            return Counter(
                (event["event"], *map(event["data"].get, ["agent_id", "gate_status", "reviewer"]))
                for event in self.org.items("/events?limit=1000")
                if event["event"].startswith(("gate.", "review."))
            )

        settles(shown, Counter(self.model.events))

    def _hold(self, age):
        return self.model.holds[-1 - age % len(self.model.holds)]


def test_holds_and_collapses_follow_the_model(vigil):
    explore(lambda: GateMachine(vigil), runs=12, steps=30)

"""Any order of calls, reviews, approvals, grants, budgets, policies and waits follows the model."""

from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from tests.model.gate_model import LONGEST_TIMEOUT, OPEN, OWNERS, PEOPLE, GateModel
from tests.model.machine import ServerMachine, explore, settles
from tests.model.policy_model import GRANTING, WINDOW, Budget, Call, Policy, Review
from tests.support.approvals import withdraw
from tests.support.grants import shell_call

AGENTS = ["billing", "support"]
VERDICTS = {
    "pay": "hold",
    "push": "ask",
    "deploy": "hold",
    "look": "pass",
    "tip": "pass",
    "mail": "alert",
    "drop": "deny",
    "wipe": "collapse",
}
HELD = [("pay",), ("push",), ("pay", "push"), ("push", "look"), ("pay", "deploy")]
OTHERS = [("tip",), ("tip", "push"), ("look",), ("mail",), ("deploy",), ("pay", "drop"), ("wipe",)]

agents = st.sampled_from(AGENTS)
parts = {
    "agent": agents,
    "conversation": st.sampled_from(["first", "second", None]),
    "programs": st.sampled_from(HELD + OTHERS),
    "amount": st.integers(1, 2),
    "remark": st.sampled_from("ab"),
}
calls = st.builds(Call, **parts)
held_calls = st.builds(Call, **parts | {"programs": st.sampled_from(HELD)})
one_change = st.one_of(st.fixed_dictionaries({name: part}) for name, part in parts.items())
grant_minutes = st.sampled_from([None, 30, 130])
budgets = st.builds(
    Budget,
    limit=st.sampled_from([1, 3, 6]),
    then=st.sampled_from(["hold", "hold", "deny", "ask"]),
    per=st.sampled_from(["agent", "conversation", "org"]),
)
covered = st.sampled_from([(), (), (), ("billing",)])
verdict_changes = st.fixed_dictionaries(
    {
        "pay": st.sampled_from(["hold", "hold", "ask", "deny", "pass"]),
        "look": st.sampled_from(["pass", "ask", "hold"]),
    }
)
teams = st.builds(
    Policy,
    (st.just({}) | verdict_changes).map(VERDICTS.__or__),
    st.none() | budgets,
    covered,
    timeout=st.just(LONGEST_TIMEOUT),
    abstains=st.just(False),
    review=st.none(),
)
baselines = st.builds(
    Policy,
    st.sampled_from([{}, {"pay": "hold"}, {"push": "hold", "look": "alert"}, {"drop": "pass"}]),
    st.none() | budgets,
    covered,
    timeout=st.just(40),
    abstains=st.just(True),
    review=st.none(),
)
policy_changes = st.tuples(st.just("team"), teams) | st.tuples(
    st.just("baseline"), baselines | st.none()
)
reviewers = st.sampled_from(["reviewer", "on-call"])
anyone = st.sampled_from([*PEOPLE, "reviewer"])
reviews = st.sampled_from(
    [
        Review(("finance",), 2),
        Review(("finance",), 1),
        Review(("finance", "owner"), 2),
        Review(("owner", "security"), 1),
    ]
)
recent = st.integers(0, 2)


def kind_of(grant):
    fields = ("agent_id", "conversation_id", "policy", "rule")
    return *(grant[name] for name in fields), int(grant["text"])


def rules_of(objections):
    return {(one["policy"], one["rule"]) for one in objections}


def document_of(policy):
    rules = [
        {"id": program, "when": f'command.program == "{program}"', "then": then}
        | ({"grant": "command.args[0]"} if program in GRANTING and then in ("ask", "hold") else {})
        | ({"review": policy.review._asdict()} if policy.review_of(program) else {})
        for program, then in policy.verdicts.items()
    ]
    document = {"hold_timeout": f"{policy.timeout}m", "shell": {"Bash": "command"}, "rules": rules}
    if budget := policy.budget:
        spent = {"when": "args.spends", "add": "args.amount", "per": budget.per}
        document["counters"] = {"spent": spent | {"over": f"{WINDOW}m"}}
        over_budget = f"args.spends && counters.spent + args.amount > {budget.limit / 10}"
        rules.append({"id": "budget", "when": over_budget, "then": budget.then})
    if policy.agents:
        document["agents"] = policy.agents
    return document | ({"default": "abstain"} if policy.abstains else {})


class GateMachine(ServerMachine):
    def __init__(self, vigil):
        super().__init__(vigil)
        self.model = GateModel(AGENTS)
        self.keys = {
            name: self.org.new_key("agent", agent_id=name, person=OWNERS.get(name))
            for name in AGENTS
        }
        self.keys |= {
            name: self.org.new_key("review", name=name, person=person, groups=[group])
            for name, (person, group) in PEOPLE.items()
        }
        self.keys |= {
            name: self.org.new_key("review", name=name) for name in ("reviewer", "on-call")
        }
        self.action_ids = set()
        self.change_policy(("team", Policy(VERDICTS)))
        for agent in AGENTS:
            self.call(Call(agent, "first", ("pay",), 1, "a"), False)

    @initialize(team=teams, baseline=baselines)
    def begin_with_two_policies(self, team, baseline):
        self.change_policy(("team", team))
        self.change_policy(("baseline", baseline))

    @rule(call=calls, can_ask=st.booleans())
    def call(self, call, can_ask):
        command = "; ".join(f"{program} {call.amount} {call.remark}" for program in call.programs)
        args = {"command": command, "spends": call.spends, "amount": call.amount / 10}
        body = shell_call(command, call.conversation, args=args, can_ask=can_ask)
        body["context"]["requester"] = call.requester
        answer = self.keys[call.agent].post("/actions", body)
        allowed, status, hold = self.model.submit(call, can_ask)
        told = (answer["allowed"], answer["gate_status"], answer["review"])
        assert told == (allowed, status, hold and hold.review)
        if hold and hold.action_id:
            assert answer["action_id"] == hold.action_id
        else:
            assert answer["action_id"] not in self.action_ids
        self.action_ids.add(answer["action_id"])
        if hold:
            hold.action_id = answer["action_id"]

    @rule(which=recent, can_ask=st.booleans())
    def call_again(self, which, can_ask):
        self.call(self._hold(which).call, can_ask)

    @rule(which=recent, change=one_change, can_ask=st.booleans())
    def call_alike(self, which, change, can_ask):
        self.call(self._hold(which).call._replace(**change), can_ask)

    @rule(
        which=recent,
        outcome=st.sampled_from(["released", "escalated", "rejected"]),
        reviewer=reviewers | anyone,
        minutes=st.none() | grant_minutes,
    )
    def review(self, which, outcome, reviewer, minutes):
        hold, grant = self._hold(which), minutes and f"{minutes}m"
        path = f"/actions/{hold.action_id}/review"
        reply = self.keys[reviewer].request("POST", path, {"outcome": outcome, "grant": grant})
        assert reply.status in self.model.review(hold, outcome, reviewer, minutes)

    @rule(which=recent, key=anyone)
    def withdraw(self, which, key):
        hold = self._hold(which)
        reply = withdraw(self.keys[key], {"action_id": hold.action_id})
        assert reply.status == self.model.withdraw(hold, key)

    @rule(call=held_calls, reviewer=reviewers, minutes=grant_minutes, key=anyone)
    def release_and_withdraw(self, call, reviewer, minutes, key):
        self.call_and_release(call, reviewer, minutes)
        self.withdraw(0, key)
        self.call(call, False)

    @rule(
        call=held_calls,
        first=reviews,
        beside=st.none() | reviews,
        later=st.none() | reviews,
        keys=st.permutations([*PEOPLE, "reviewer"]),
        minutes=grant_minutes,
        lasting=st.booleans(),
    )
    def approve_in_turn(self, call, first, beside, later, keys, minutes, lasting):
        """The review may change between the approvals and their use."""
        call = call._replace(programs=("pay", *call.programs[1:]))
        baseline = Policy({"pay": "hold"}, timeout=40, abstains=True, review=beside)
        self.change_policy(("team", Policy(VERDICTS, review=first)))
        self.change_policy(("baseline", beside and baseline))
        self.call(call, False)
        for key in keys:
            self.review(0, "released", key, minutes)
            self.review(0, "released", key, None)
        self.change_policy(("team", Policy(VERDICTS, review=later or first)))
        for remark in (call.remark, "b", "c"):
            self.call(call._replace(remark=remark), False)
        if not lasting:
            self.change_policy(("team", Policy(VERDICTS)))
            self.change_policy(("baseline", None))

    @rule(call=held_calls, reviewer=reviewers, minutes=grant_minutes)
    def call_and_release(self, call, reviewer, minutes):
        self.call(call, False)
        self.review(0, "released", reviewer, minutes)

    @rule(call=held_calls, reviewer=reviewers, change=one_change, can_ask=st.booleans())
    def grant_and_call_alike(self, call, reviewer, change, can_ask):
        self.call_and_release(call, reviewer, 130)
        self.call(call._replace(remark="c"), can_ask)
        self.call(call._replace(**change), can_ask)

    @rule(call=held_calls, reviewer=reviewers)
    def reject_and_grant_its_kind(self, call, reviewer):
        self.call(call, False)
        self.review(0, "rejected", reviewer, None)
        self.call_and_release(call._replace(remark="c"), reviewer, 130)
        self.wait(LONGEST_TIMEOUT)
        self.call(call, False)

    @rule(call=held_calls, reviewer=reviewers, change=policy_changes)
    def release_across_a_change(self, call, reviewer, change):
        self.call_and_release(call, reviewer, None)
        self.change_policy(change)
        self.call(call, True)

    @rule(call=calls, programs=st.sampled_from([("pay",), ("tip",)]), reviewer=reviewers)
    def release_several_and_spend(self, call, programs, reviewer):
        several = [call._replace(programs=programs, remark=remark) for remark in "def"]
        for _ in range(2):
            for one in several:
                self.call_and_release(one, reviewer, None)
        for one in several:
            self.call(one, False)

    @rule(call=calls, change=one_change, programs=st.sampled_from([("tip",), ("tip", "push")]))
    def spend_alike(self, call, change, programs):
        for one in (call, call._replace(**change), call, call):
            self.call(one._replace(programs=programs), True)

    @rule(call=calls, reviewer=reviewers, minutes=grant_minutes)
    def release_before_a_baseline_has_the_same_rule(self, call, reviewer, minutes):
        payment = call._replace(programs=("pay",))
        self.change_policy(("baseline", None))
        self.call_and_release(payment, reviewer, minutes)
        self.change_policy(("baseline", Policy({"pay": "hold"}, timeout=40, abstains=True)))
        self.call(payment, False)

    @rule(call=calls, budget=budgets)
    def spend_as_the_window_slides(self, call, budget):
        """The last call of each round is over the budget, so its hold shows the counter."""
        self.change_policy(("team", Policy(VERDICTS, budget._replace(limit=6, then="hold"))))
        self.change_policy(("baseline", None))
        for programs in [("tip",), ("tip", "push")]:
            self.wait(80)
            self.call(call._replace(programs=programs), True)
            self.call(call._replace(programs=("tip",), amount=7), True)
        self.wait(80)
        self.call(call._replace(programs=("tip",), amount=7), True)

    @precondition(lambda self: self.model.grants)
    @rule(which=recent, reviewer=reviewers)
    def end_grant(self, which, reviewer):
        grants = self.org.items("/grants")
        grant = grants[which % len(grants)]
        self.keys[reviewer].delete(f"/grants/{grant['id']}")
        del self.model.grants[kind_of(grant)]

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

    @rule(change=policy_changes)
    def change_policy(self, change):
        name, policy = change
        if policy:
            self.org.put(f"/policy?name={name}", document_of(policy))
        elif name in self.model.policies:
            self.org.delete(f"/policy?name={name}")
        self.model.change_policy(name, policy)

    @rule()
    def push_the_same_policies(self):
        for change in list(self.model.policies.items()):
            self.change_policy(change)

    @rule(minutes=st.sampled_from([20, 40, 60]))
    def wait(self, minutes):
        self.move_clock(minutes)
        self.model.advance(minutes)

    @invariant()
    def holds_match(self):
        def shown():
            return {
                action["action_id"]: (
                    *(action["review"], action["reviewer"], bool(action["used_at"])),
                    rules_of(action["objections"]),
                    {
                        one["policy"]: Decimal(str(reading["value"])) * 10
                        for one in action["objections"]
                        for reading in one["counters"]
                    },
                    rules_of((action["grant_offer"] or {}).get("covers", [])),
                )
                for action in self.org.items("/actions?limit=1000")
                if action["review"]
            }

        expected = {
            hold.action_id: (
                hold.review,
                hold.reviewer,
                hold.used,
                hold.objections,
                hold.readings,
                self.model.offer(hold),
            )
            for hold in self.model.holds
        }
        settles(shown, expected)

    @invariant()
    def grants_match(self):
        shown = [(kind_of(grant), grant["given_by"]) for grant in self.org.items("/grants")]
        expected = [(kind, giver) for kind, (giver, *_) in self.model.grants.items()]
        assert Counter(shown) == Counter(expected)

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


def test_holds_grants_budgets_and_collapses_follow_the_model(vigil):
    explore(lambda: GateMachine(vigil), runs=12, steps=30)

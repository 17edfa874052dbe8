"""Holds, approvals, asks, grants, budgets, collapses and the score under several policies.

It shares no code with the server. Time is in whole minutes. Each method returns what the caller
must be told.
"""

from dataclasses import dataclass, field

from tests.model.policy_model import GRANTING, STATUSES, Call, Counters

LONGEST_TIMEOUT = 60
OPEN = ("pending", "escalated")
UNCOVERED = (None, None)
OWNERS = {"billing": "owner"}
# Each of these keys has a person and a group. Every key has the scope `review`.
PEOPLE = {
    "first-laptop": ("first", "finance"),
    "first-phone": ("first", "finance"),
    "second-laptop": ("second", "finance"),
    "owner-laptop": ("owner", "finance"),
    "guard-laptop": ("guard", "security"),
}


def kind(call, objection):
    return call.agent, call.conversation, *objection, call.amount


@dataclass
class Hold:
    agent: str
    call: Call
    objections: set  # (policy, rule)
    readings: dict  # This has what was spent, for each policy whose budget held it.
    policies: dict  # These are the ones that judged it.
    timeout: int
    expires: int
    action_id: int | None = None  # the server chooses it
    review: str = "pending"
    reviewer: str | None = None
    escalated_by: str | None = None
    used: bool = False
    joinable: bool = True
    approvers: set = field(default_factory=set)  # These are keys.

    def review_of(self, objection):
        name, rule = objection
        return name and self.policies[name].review_of(rule)

    @property
    def reviews(self):
        return {self.review_of(one) for one in self.objections} - {None}

    def name_of(self, key):
        return PEOPLE[key][0] if self.reviews and key in PEOPLE else key

    def counted(self, objection, keys):
        """The people behind these keys whose approval is of use against the objection."""
        review, owner = self.review_of(objection), OWNERS.get(self.agent)
        admitting = ["owner" in one.by for one in ([review] if review else self.reviews)]
        return {
            person
            for person, group in (PEOPLE[key] for key in keys if key in PEOPLE)
            if person != self.call.requester
            if person != owner or not admitting or any(admitting)
            if not review or group in review.by or person == owner
        }

    def satisfied(self, keys):
        """The objections that the approvals of these keys would meet."""
        return {
            one
            for one in self.objections
            if len(self.counted(one, keys)) >= getattr(self.review_of(one), "approvals", 1)
        }


@dataclass
class Agent:
    collapsed: bool = False
    alerts: list = field(default_factory=list)
    rejections: list = field(default_factory=list)


class GateModel:
    def __init__(self, agents):
        self.now = 0
        self.policies = {}  # by name
        self.counters = Counters()
        self.agents = {name: Agent() for name in agents}
        self.holds = []
        self.grants = {}  # kind: (giver, expires, hold)
        self.rejected = set()  # calls
        self.events = []  # (name, agent, gate status, reviewer)

    def submit(self, call, can_ask):
        """Returns whether it is allowed, its gate status, and its hold if it has one."""
        policies = {name: one for name, one in self.policies.items() if one.covers(call.agent)}
        allowed, status, hold = self._decide_call(call, can_ask, policies)
        for name, policy in policies.items() if allowed or status == "ask" else ():
            self.counters.count(name, policy, call, self.now, asked=not allowed)
        return allowed, status, hold

    def _judge(self, call, policies):
        """Returns the verdict, and the hold that the call would get."""
        spent = {n: self.counters.value(n, one, call, self.now) for n, one in policies.items()}
        found = {
            (name, rule): status
            for name, policy in policies.items()
            for rule, status in policy.judge(call, spent[name]).items()
        }
        if all(policy.abstains for policy in policies.values()):
            found[UNCOVERED] = "hold"
        objections = {one for one, status in found.items() if status in ("ask", "hold")}
        readings = {name: spent[name] for name, rule in objections if rule == "budget"}
        timed = policies if UNCOVERED in objections else [name for name, _ in objections]
        timeout = min((policies[name].timeout for name in timed), default=LONGEST_TIMEOUT)
        hold = Hold(call.agent, call, objections, readings, policies, timeout, self.now + timeout)
        return max(found.values(), key=STATUSES.index), hold

    def _decide_call(self, call, can_ask, policies):
        agent, (verdict, new) = call.agent, self._judge(call, policies)
        if verdict == "collapse" or self.agents[agent].collapsed:
            self.collapse(agent)
            return False, "collapse", None
        if verdict == "deny":
            return self._alert(agent, verdict)
        granted = {one for one in new.objections if kind(call, one) in self.grants}
        if new.reviews:
            granted = {
                one for one in granted if one in new.satisfied(self.grants[kind(call, one)][:1])
            }
        if call in self.rejected:
            granted = set()
        hold = next((hold for hold in self.holds if hold.call == call and hold.joinable), None)
        if hold:
            if hold.review != "released":
                return False, "hold", hold
            grown = any(spent > hold.readings.get(name, 0) for name, spent in new.readings.items())
            hold.joinable = False
            met = new.satisfied(hold.approvers)
            met |= (
                set() if hold.reviews else {one for one in new.objections if not new.review_of(one)}
            )
            hold.used = new.objections <= hold.objections & met | granted and not grown
            if hold.used:
                return True, "hold", hold
        elif verdict == "pass":
            return True, "pass", None
        elif verdict == "alert":
            return self._alert(agent, verdict)
        elif new.objections == granted:
            used = {kind(call, one) for one in granted}
            kinds = [one for one in self.grants if one in used]
            new.review, new.reviewer = "released", self.grants[kinds[-1]][0]
            new.joinable, new.used = False, True
            self.holds.append(new)
            return True, "hold", new
        elif verdict == "ask" and can_ask:
            return self._alert(agent, verdict)
        self.holds.append(new)
        self.events.append(("gate.hold", agent, "hold", None))
        return False, "hold", new

    def review(self, hold, outcome, key, grant_minutes=None):
        """Returns the statuses that would be right."""
        refusals, reviewer = set(), hold.name_of(key)
        approves = hold.reviews and outcome == "released"
        completes = hold.satisfied(hold.approvers | {key}) == hold.objections
        if approves:
            counts = {one: hold.counted(one, [key]) for one in hold.objections}
            if not any(counts.values()):
                refusals.add(403)
            elif all(new <= hold.counted(one, hold.approvers) for one, new in counts.items()):
                refusals.add(409)
            if grant_minutes and hold.satisfied([key]) != hold.objections:
                refusals.add(422)
        if hold.review not in OPEN or hold.review == outcome:
            refusals.add(409)
        if hold.review in OPEN and hold.escalated_by == reviewer:
            refusals.add(403)
        if grant_minutes and not (outcome == "released" and self.offer(hold)):
            refusals.add(422)
        if refusals:
            return refusals
        if approves:
            hold.approvers.add(key)
            if not completes:
                return {200}
        for objection in self.offer(hold) if grant_minutes else ():
            self.grants.pop(kind(hold.call, objection), None)  # The newest grant comes last.
            self.grants[kind(hold.call, objection)] = (key, self.now + grant_minutes, hold)
        self._decide(hold, outcome, reviewer)
        if outcome == "rejected":
            self.agents[hold.agent].rejections.append(self.now)
            self.rejected.add(hold.call)
        else:
            hold.expires = self.now + hold.timeout
        if outcome == "released":
            self.rejected.discard(hold.call)
        if outcome == "escalated":
            hold.escalated_by = reviewer
            hold.approvers = {one for one in hold.approvers if hold.name_of(one) != reviewer}
        return {200}

    def withdraw(self, hold, key):
        """Returns the status."""
        if hold.review != "released" or not hold.joinable:
            return 409
        self._decide(hold, "rejected", hold.name_of(key))
        self.agents[hold.agent].rejections.append(self.now)
        self.rejected.add(hold.call)
        self.grants = {one: grant for one, grant in self.grants.items() if grant[2] is not hold}
        return 200

    def offer(self, hold):
        """The objections for which releasing the hold could give a grant."""
        if any(review.approvals > 1 for review in hold.reviews):
            return set()
        return {
            (name, rule)
            for name, rule in (hold.objections if hold.review in OPEN else ())
            if rule in GRANTING and hold.policies[name] == self.policies.get(name)
        }

    def change_policy(self, name, policy):
        """None removes it."""
        old = self.policies.pop(name, None)
        self.policies |= {name: policy} if policy else {}
        self.counters.note_change(name, old, policy)
        if policy != old:
            self.grants = {one: grant for one, grant in self.grants.items() if one[2] != name}

    def collapse(self, agent):
        if self.agents[agent].collapsed:
            return
        self.agents[agent].collapsed = True
        self.grants = {one: grant for one, grant in self.grants.items() if one[0] != agent}
        self.events.append(("gate.collapse", agent, "collapse", None))
        for hold in self.holds:
            if hold.agent == agent and hold.review in OPEN:
                self._decide(hold, "rejected", "vigil:collapse")
            elif hold.agent == agent and hold.review == "released":
                hold.joinable = False

    def restore(self, agent):
        self.agents[agent] = Agent()

    def advance(self, minutes):
        self.now += minutes
        self.grants = {one: grant for one, grant in self.grants.items() if grant[1] > self.now}
        for hold in self.holds:
            if hold.expires <= self.now:
                hold.joinable = False
                if hold.review in OPEN:
                    self._decide(hold, "rejected", "vigil:timeout")

    def bii(self, agent):
        record = self.agents[agent]
        alerts = sum(0.05 * 0.5 ** ((self.now - at) / 60) for at in record.alerts)
        rejections = sum(0.25 * 0.5 ** ((self.now - at) / (24 * 60)) for at in record.rejections)
        return max(0, 1 - min(0.3, alerts) - rejections)

    def _alert(self, agent, status):
        if status != "ask":
            self.agents[agent].alerts.append(self.now)
        self.events.append(("gate.alert", agent, status, None))
        return status == "alert", status, None

    def _decide(self, hold, outcome, reviewer):
        hold.review, hold.reviewer = outcome, reviewer
        self.events.append((f"review.{outcome}", hold.agent, "hold", reviewer))

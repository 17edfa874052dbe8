"""Holds, asks, grants, collapses and the score, as the API promises them.

It shares no code with the server. Time is in whole minutes. Each method returns what the caller
must be told.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

HOLD_TIMEOUT = 60
OPEN = ("pending", "escalated")
STATUSES = ["pass", "alert", "ask", "hold", "deny", "collapse"]
GRANTING = ("pay", "push")  # The rules for these programs have a grant, which names the amount.


class Call(NamedTuple):
    """A shell call. Each program is judged by a rule of the same name."""

    agent: str
    conversation: str | None
    programs: tuple
    amount: int
    remark: str  # This makes it another call of the same kind.

    def kind(self, rule):
        return self.agent, self.conversation, rule, self.amount


@dataclass
class Hold:
    agent: str
    call: Call
    rules: set
    verdicts: dict  # This is the policy that held it.
    expires: int
    action_id: int | None = None  # the server chooses it
    review: str = "pending"
    reviewer: str | None = None
    escalated_by: str | None = None
    used: bool = False
    joinable: bool = True


@dataclass
class Agent:
    collapsed: bool = False
    alerts: list = field(default_factory=list)
    rejections: list = field(default_factory=list)


class GateModel:
    def __init__(self, agents, verdicts):
        self.now = 0
        self.verdicts = verdicts  # by program
        self.agents = {name: Agent() for name in agents}
        self.holds = []
        self.grants = {}  # kind: (giver, expires)
        self.rejected = set()  # calls
        self.events = []  # (name, agent, gate status, reviewer)

    def submit(self, call, can_ask):
        """Returns whether it is allowed, its gate status, and its hold if it has one."""
        agent = call.agent
        verdict = max((self.verdicts[name] for name in call.programs), key=STATUSES.index)
        if verdict == "collapse" or self.agents[agent].collapsed:
            self.collapse(agent)
            return False, "collapse", None
        if verdict == "deny":
            return self._alert(agent, verdict)
        rules = {name for name in call.programs if self.verdicts[name] in ("ask", "hold")}
        granted = {rule for rule in rules if call.kind(rule) in self.grants}
        if call in self.rejected:
            granted = set()
        new = Hold(agent, call, rules, self.verdicts, self.now + HOLD_TIMEOUT)
        hold = next((hold for hold in self.holds if hold.call == call and hold.joinable), None)
        if hold:
            if hold.review != "released":
                return False, "hold", hold
            hold.joinable, hold.used = False, rules <= hold.rules | granted
            if hold.used:
                return True, "hold", hold
        elif verdict == "pass":
            return True, "pass", None
        elif verdict == "alert":
            return self._alert(agent, verdict)
        elif rules == granted:
            kinds = [kind for kind in self.grants if kind in map(call.kind, rules)]
            new.review, new.reviewer = "released", self.grants[kinds[-1]][0]
            new.joinable, new.used = False, True
            self.holds.append(new)
            return True, "hold", new
        elif verdict == "ask" and can_ask:
            return self._alert(agent, verdict)
        self.holds.append(new)
        self.events.append(("gate.hold", agent, "hold", None))
        return False, "hold", new

    def review(self, hold, outcome, reviewer, grant_minutes=None):
        """Returns the statuses that would be right."""
        refusals = set()
        if hold.review not in OPEN or hold.review == outcome:
            refusals.add(409)
        if hold.review in OPEN and hold.escalated_by == reviewer:
            refusals.add(403)
        if grant_minutes and not (outcome == "released" and self.offer(hold)):
            refusals.add(422)
        if refusals:
            return refusals
        for rule in self.offer(hold) if grant_minutes else ():
            self.grants.pop(hold.call.kind(rule), None)  # The newest grant comes last.
            self.grants[hold.call.kind(rule)] = (reviewer, self.now + grant_minutes)
        self._decide(hold, outcome, reviewer)
        if outcome == "rejected":
            self.agents[hold.agent].rejections.append(self.now)
            self.rejected.add(hold.call)
        else:
            hold.expires = self.now + HOLD_TIMEOUT
        if outcome == "released":
            self.rejected.discard(hold.call)
        if outcome == "escalated":
            hold.escalated_by = reviewer
        return {200}

    def offer(self, hold):
        """The rules for which releasing the hold could give a grant."""
        offers = hold.review in OPEN and hold.verdicts == self.verdicts
        return hold.rules.intersection(GRANTING) if offers else set()

    def change_policy(self, verdicts):
        if verdicts != self.verdicts:
            self.verdicts, self.grants = verdicts, {}

    def collapse(self, agent):
        if self.agents[agent].collapsed:
            return
        self.agents[agent].collapsed = True
        self.grants = {kind: grant for kind, grant in self.grants.items() if kind[0] != agent}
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
        self.grants = {kind: grant for kind, grant in self.grants.items() if grant[1] > self.now}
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

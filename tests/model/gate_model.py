"""Holds, collapses and the score, as the API promises them. It shares no code with the server.

Time is in whole minutes. Each method returns what the caller must be told.
"""

from dataclasses import dataclass, field

HOLD_TIMEOUT = 60
OPEN = ("pending", "escalated")


@dataclass
class Hold:
    agent: str
    call: tuple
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
        self.verdicts = verdicts  # by tool
        self.agents = {name: Agent() for name in agents}
        self.holds = []
        self.events = []  # (name, agent, gate status, reviewer)

    def submit(self, agent, tool, amount):
        """Returns whether it is allowed, its gate status, and its hold if it has one."""
        verdict, call = self.verdicts[tool], (agent, tool, amount)
        if verdict == "collapse" or self.agents[agent].collapsed:
            self.collapse(agent)
            return False, "collapse", None
        hold = next((hold for hold in self.holds if hold.call == call and hold.joinable), None)
        if hold and verdict != "deny":
            if hold.review == "released":
                hold.used, hold.joinable = True, False
            return hold.used, "hold", hold
        if verdict == "hold":
            self.holds.append(Hold(agent, call, self.now + HOLD_TIMEOUT))
            self.events.append(("gate.hold", agent, "hold", None))
            return False, "hold", self.holds[-1]
        if verdict != "pass":
            self.agents[agent].alerts.append(self.now)
            self.events.append(("gate.alert", agent, verdict, None))
        return verdict != "deny", verdict, None

    def review(self, hold, outcome, reviewer):
        """Returns the statuses that would be right."""
        refusals = set()
        if hold.review not in OPEN or hold.review == outcome:
            refusals.add(409)
        if hold.review in OPEN and hold.escalated_by == reviewer:
            refusals.add(403)
        if refusals:
            return refusals
        self._decide(hold, outcome, reviewer)
        if outcome == "rejected":
            self.agents[hold.agent].rejections.append(self.now)
        else:
            hold.expires = self.now + HOLD_TIMEOUT
        if outcome == "escalated":
            hold.escalated_by = reviewer
        return {200}

    def collapse(self, agent):
        if self.agents[agent].collapsed:
            return
        self.agents[agent].collapsed = True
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

    def _decide(self, hold, outcome, reviewer):
        hold.review, hold.reviewer = outcome, reviewer
        self.events.append((f"review.{outcome}", hold.agent, "hold", reviewer))

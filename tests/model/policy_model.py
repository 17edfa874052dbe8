"""What one policy says of a call, and what its counter holds. It shares no code with the server.

Time is in whole minutes, and amounts are in tenths.
"""

from typing import NamedTuple

STATUSES = ["pass", "alert", "ask", "hold", "deny", "collapse"]
GRANTING = ("pay", "push")  # The rules for these programs have a grant, which names the amount.
WINDOW = 130


class Call(NamedTuple):
    """A shell call. Each program is judged by a rule of the same name."""

    agent: str
    conversation: str | None
    programs: tuple
    amount: int
    remark: str  # This makes it another call of the same kind.

    @property
    def spends(self):
        return "pay" in self.programs or "tip" in self.programs

    @property
    def requester(self):
        return "first" if self.remark == "b" else None


class Review(NamedTuple):
    by: tuple
    approvals: int


class Budget(NamedTuple):
    limit: int
    then: str
    per: str

    def key(self, call):
        """None if the call has no such key."""
        conversation = call.conversation and (call.agent, call.conversation)
        return {"agent": call.agent, "conversation": conversation, "org": "org"}[self.per]


class Policy(NamedTuple):
    verdicts: dict  # by program
    budget: Budget | None = None
    agents: tuple = ()
    timeout: int = 60
    abstains: bool = False
    review: Review | None = None  # This is on the rule `pay`, if that holds.

    def covers(self, agent):
        return not self.agents or agent in self.agents

    def review_of(self, rule):
        return self.review if rule == "pay" and self.verdicts[rule] == "hold" else None

    def judge(self, call, spent):
        """The status of each rule that matches."""
        found = {name: self.verdicts[name] for name in call.programs if name in self.verdicts}
        if self.budget and call.spends:
            if self.budget.key(call) is None:
                found["uncountable"] = "deny"
            elif spent + call.amount > self.budget.limit:
                found["budget"] = self.budget.then
        return found


class Counters:
    """Every amount is kept by itself, where the server keeps buckets."""

    def __init__(self):
        self._amounts = {}  # policy's name: [(key, time, amount)]

    def value(self, name, policy, call, now):
        key = policy.budget and policy.budget.key(call)
        counted = self._amounts.get(name, [])
        return sum(amount for own, at, amount in counted if own == key and now < at + WINDOW)

    def count(self, name, policy, call, now, asked):
        if policy.budget and call.spends and not (asked and policy.budget.per == "org"):
            self._amounts.setdefault(name, []).append((policy.budget.key(call), now, call.amount))

    def note_change(self, name, old, new):
        if not (old and new and old.budget and new.budget and old.budget.per == new.budget.per):
            self._amounts.pop(name, None)

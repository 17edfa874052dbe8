"""What an agent's policies make of a call before the lock, and how that is finished under it.

A call that involves no counter is ruled on at once. Any other is settled in its commit, against
the values that the calls before it have left, so no call is judged twice because a counter moved.
"""

from collections.abc import Sequence
from decimal import Decimal

from vigil.db.sealing import Sealer
from vigil.gate.decisions.org_policies import AgentPolicies
from vigil.gate.policy import Assessment, Objection, Opinion, Ruling, combine
from vigil.gate.records.counters import CounterRows, Tally, counter_slot


class Assessed:
    __slots__ = ("_assessments", "_ruled", "_tool", "bii", "coverages", "policies", "tallies")

    def __init__(
        self, policies: AgentPolicies, bii: float | None, tool: str, found: Sequence[Assessment]
    ) -> None:
        """`bii` is the score that the rules saw, if any reads it."""
        self.policies, self.bii, self._tool = policies, bii, tool
        self.tallies: dict[tuple[str, str], Tally] = {}  # They are found by policy and counter.
        self.coverages: dict[Objection, bytes] = {}  # Each finds the grant for its objection.
        self._assessments = [(policies.enforcing[at], one) for at, one in enumerate(found)]
        self._ruled: tuple[Ruling, list[Opinion]] | None = None

    def prepare(self, sealer: Sealer, org_id: int) -> int:
        """Names the rows of the call's counters, and returns how many of them could be new."""
        opinions, growing = [], 0
        for policy, assessment in self._assessments:
            for use in assessment.counters:
                counter_id = policy.counters[use.name].id
                slot = counter_slot(sealer, org_id, counter_id, use.key)
                self.tallies[policy.name, use.name] = Tally(slot, counter_id, use.over)
                growing += bool(use.add)
            if not self.tallies:
                opinions.append(Opinion(policy.name, assessment, assessment.settle({})))
        if not self.tallies:
            self._ruled = combine(self._tool, opinions), opinions
        return growing

    def possible_objections(self) -> Sequence[Objection]:
        if self._ruled:
            return self._ruled[0].verdict.objections
        return [
            objection
            for policy, assessment in self._assessments
            for objection in assessment.possible_objections(policy.name)
        ]

    def rule(self, rows: CounterRows, now: int) -> tuple[Ruling, list[Opinion]]:
        if self._ruled:
            return self._ruled
        opinions = []
        for policy, assessment in self._assessments:
            values = {
                use.name: rows.value(self.tallies[policy.name, use.name], now)
                for use in assessment.counters
            }
            opinions.append(Opinion(policy.name, assessment, assessment.settle(values)))
        return combine(self._tool, opinions), opinions

    def additions(self, *, asked: bool) -> list[tuple[Tally, Decimal]]:
        return [
            (self.tallies[policy.name, use.name], use.add)
            for policy, assessment in self._assessments
            for use in assessment.additions(asked)
            if use.add
        ]

"""What a policy has worked out about a call before the values of its counters are known."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from vigil.gate.policy.model import STRICTNESS, Objection, Quorum, Reading, Verdict
from vigil.gate.policy.settling.formula import Formula, simplify


class CounterUse(Struct, frozen=True):
    """A counter that a call reads or would add to."""

    name: str
    key: bytes  # This is a plain hash, so it must be hashed with a secret before it is stored.
    over: int | None
    add: Decimal | None  # This is None if the counter is only read.
    grows_on_ask: bool


class Conditional(Struct, frozen=True):
    """A rule whose answer waits for counters."""

    condition: Formula
    reads: tuple[str, ...]
    matched: Verdict
    failed: Verdict | None
    number: int | None  # A `Fallback` knows it by this.


class Fallback(Struct, frozen=True):
    """The default, for parts that only conditional rules can still match."""

    verdict: Verdict
    reads: tuple[str, ...]
    unless: frozenset[int | None]  # It applies if all of these conditionals are false.


Clause = Verdict | Conditional | Fallback


class Assessment(Struct, frozen=True):
    digest: str
    hold_timeout: int
    is_baseline: bool
    clauses: Sequence[Clause]  # Of those that are equally strict, the first decides.
    counters: tuple[CounterUse, ...] = ()
    review: Quorum | None = None  # This is the policy's top-level one.

    @property
    def reads(self) -> set[str]:
        """The counters whose values `settle` needs."""
        return {name for one in self.clauses if type(one) is Conditional for name in one.reads}

    def settle(self, values: Mapping[str, Decimal]) -> Verdict | None:
        """The policy's verdict, or None if it abstains."""
        if len(self.clauses) == 1 and isinstance(self.clauses[0], Verdict):
            return self.clauses[0]
        verdicts = []
        matched: set[int | None] = set()
        for clause in self.clauses:
            if isinstance(clause, Verdict):
                verdicts.append(clause)
            elif isinstance(clause, Fallback):
                if matched.isdisjoint(clause.unless):
                    verdicts.append(_with_readings(clause.verdict, clause.reads, values))
            elif (answer := simplify(clause.condition, values.__getitem__)) is not False:
                matched.add(clause.number)
                if verdict := clause.matched if answer else clause.failed:
                    verdicts.append(_with_readings(verdict, clause.reads, values))
        return merged(verdicts) if verdicts else None

    def additions(self, asked: bool) -> list[CounterUse]:
        """The counters that grow if the call is allowed, or if it is `asked`."""
        return [use for use in self.counters if use.add and (use.grows_on_ask or not asked)]

    def possible_objections(self, policy: str) -> list[Objection]:
        """All that `combine` could give for this policy, though without the counters' values."""
        verdicts: list[Verdict | None] = []
        for clause in self.clauses:
            if isinstance(clause, Conditional):
                verdicts += clause.matched, clause.failed
            else:
                verdicts.append(clause.verdict if isinstance(clause, Fallback) else clause)
        return [one for each in verdicts if each for one in self.attributed(each, policy)]

    def attributed(self, verdict: Verdict, policy: str) -> tuple[Objection, ...]:
        """The verdict's objections, with the policy's name and digest."""
        return tuple(
            replace(one, policy=policy, policy_digest=self.digest) for one in verdict.objections
        )


def merged(verdicts: Sequence[Verdict]) -> Verdict:
    """The first of the strictest, with the objections of all."""
    if len(verdicts) == 1:
        return verdicts[0]
    strictest = max(verdicts, key=lambda verdict: STRICTNESS[verdict.status])
    objections = dict.fromkeys(one for verdict in verdicts for one in verdict.objections)
    # One that shows its counters stands for the same one without them.
    repeated = {replace(one, counters=()) for one in objections if one.counters}
    return replace(strictest, objections=tuple(one for one in objections if one not in repeated))


def _with_readings(
    verdict: Verdict, names: Sequence[str], values: Mapping[str, Decimal]
) -> Verdict:
    if not verdict.objections:
        return verdict
    readings = tuple(Reading(name, values[name]) for name in names)
    objections = tuple(replace(one, counters=readings) for one in verdict.objections)
    return replace(verdict, objections=objections)

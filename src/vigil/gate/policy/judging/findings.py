"""What the rules found on a call, and how that becomes the clauses of an assessment."""

from typing import NamedTuple

from msgspec.structs import replace

from vigil.gate.policy.document import Document, Rule
from vigil.gate.policy.model import STRICTNESS, Objection, Quorum, Status, Verdict
from vigil.gate.policy.settling.assessment import Clause, Conditional, Fallback
from vigil.gate.policy.settling.formula import Formula
from vigil.gate.policy.subjects import Subject

WHOLE_CALL = Subject()
MAX_GRANT = 500
FAILED = (
    "a field is missing, a value has an unexpected type or form, a text differs from the "
    "policy's only in spacing or look-alike characters, or the result is not a boolean"
)

_MAX_OBJECTIONS = 100


class If(NamedTuple):
    """A rule's finding holds if this condition on counters turns out true."""

    condition: Formula
    reads: tuple[str, ...]
    on_failure: Status | None
    number: int | None


class Unless(NamedTuple):
    """The default applies unless a condition with one of these numbers is true, or fails."""

    numbers: frozenset[int | None] = frozenset()
    reads: frozenset[str] = frozenset()

    def joined(self, other: "Unless") -> "Unless":
        return Unless(self.numbers | other.numbers, self.reads | other.reads)


class Finding(NamedTuple):
    status: Status
    rule: Rule | None
    failure: str = ""  # This is the cause, if the rule failed or the part could not be judged.
    subject: Subject = WHOLE_CALL
    grant: str | None = None
    proviso: If | Unless | None = None


class Reporter:
    """Words one call's findings."""

    def __init__(self, tool: str, unmatched: str, policy: Document) -> None:
        self._tool, self._unmatched, self._policy = tool, unmatched, policy
        self._objections: set[Objection] = set()

    def clauses(self, findings: list[Finding]) -> list[Clause]:
        """One for each rule and proviso, however many parts the call has."""
        groups: dict[object, list[Finding]] = {}
        for one in findings:
            groups.setdefault((one.rule and one.rule.id, one.proviso), []).append(one)
        return [self._clause(alike) for alike in groups.values()]

    def _clause(self, alike: list[Finding]) -> Clause:
        first, verdict = alike[0], self.verdict(alike)
        match first.proviso:
            case If(condition, reads, on_failure, number):
                failed = on_failure and self.verdict([Finding(on_failure, first.rule, FAILED)])
                return Conditional(condition, reads, verdict, failed, number)
            case Unless(numbers, names):
                return Fallback(verdict, tuple(sorted(names)), numbers)
        return verdict

    def verdict(self, findings: list[Finding]) -> Verdict:
        first = findings[0]  # This ends as the first of the strictest.
        objections: dict[Objection, None] = {}
        for finding in findings:
            if STRICTNESS[finding.status] > STRICTNESS[first.status]:
                first = finding
            if finding.status not in ("pass", "alert"):
                objections[self._objection(finding)] = None
        status, rule, failure = first.status, first.rule, first.failure
        if failure:
            subject = f"rule {rule.id} failed" if rule else "the call cannot be judged"
            reason = f"{subject}, which counts as a {status}: {failure}."
        else:
            reason = f"rule {rule.id} matched. {rule.reason}" if rule else f"{self._unmatched}."
        reason = f"{self._tool}: {reason}".rstrip()
        return Verdict(status, rule.id if rule else None, reason, tuple(objections))

    def _objection(self, finding: Finding) -> Objection:
        """Past a limit, only the rule is kept, and without a grant, so that nothing goes unseen."""
        status, rule, failure, subject, grant, _ = finding
        program = subject.command["name"][:MAX_GRANT] if subject.command else None
        details = (subject.text, program, grant) if len(self._objections) < _MAX_OBJECTIONS else ()
        objection = Objection(status, rule.id if rule else None, bool(failure), *details)
        if status in ("ask", "hold") and (reviews := self._reviews(rule, bool(failure))):
            objection = replace(objection, reviews=reviews)
        self._objections.add(objection)
        return objection

    def _reviews(self, rule: Rule | None, failed: bool) -> tuple[Quorum, ...]:
        """A rule that failed might have matched, or might have left the call to the default."""
        own, top = rule and rule.review, self._policy.review
        unmatched = rule is None or (
            failed and (own is None or self._policy.default in ("ask", "hold", "abstain"))
        )
        return tuple(dict.fromkeys(one for one in (own, top if unmatched else None) if one))

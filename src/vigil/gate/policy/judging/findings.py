"""What the rules found on a call, and how that becomes the clauses of an assessment."""

from itertools import groupby
from typing import NamedTuple

from vigil.gate.policy.document import Rule
from vigil.gate.policy.model import STRICTNESS, Objection, Status, Verdict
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


class Proviso(NamedTuple):
    """What a finding still depends on. The fields are those of a `Conditional`."""

    reads: tuple[str, ...]
    part: int | None
    condition: Formula = None  # The default has none of its own.
    on_failure: Status | None = None


class Finding(NamedTuple):
    status: Status
    rule: Rule | None
    failure: str = ""  # This is the cause, if the rule failed or the part could not be judged.
    subject: Subject = WHOLE_CALL
    grant: str | None = None
    proviso: Proviso | None = None


class Reporter:
    """Words one call's findings."""

    def __init__(self, tool: str, unmatched: str) -> None:
        self._tool, self._unmatched = tool, unmatched
        self._objections: set[Objection] = set()

    def clauses(self, findings: list[Finding]) -> list[Clause]:
        """Neighbours that depend on the same thing become one clause."""
        clauses: list[Clause] = []
        for (proviso, _), group in groupby(findings, _dependence):
            alike = list(group)
            verdict = self.verdict(alike)
            if proviso is None:
                clauses.append(verdict)
            elif proviso.condition is None:
                assert proviso.part is not None
                clauses.append(Fallback(verdict, proviso.reads, proviso.part))
            else:
                reads, part, condition, on_failure = proviso
                failed = on_failure and self.verdict(
                    [Finding(on_failure, one.rule, FAILED, one.subject) for one in alike]
                )
                clauses.append(Conditional(condition, reads, verdict, failed, part))
        return clauses

    def verdict(self, findings: list[Finding]) -> Verdict:
        status, rule, failure, *_ = max(findings, key=lambda finding: STRICTNESS[finding.status])
        if failure:
            subject = f"rule {rule.id} failed" if rule else "the call cannot be judged"
            reason = f"{subject}, which counts as a {status}: {failure}."
        else:
            reason = f"rule {rule.id} matched. {rule.reason}" if rule else f"{self._unmatched}."
        objections = {
            self._objection(finding): None
            for finding in findings
            if STRICTNESS[finding.status] > STRICTNESS["alert"]
        }
        reason = f"{self._tool}: {reason}".rstrip()
        return Verdict(status, rule.id if rule else None, reason, tuple(objections))

    def _objection(self, finding: Finding) -> Objection:
        """Past a limit, only the rule is kept, and without a grant, so that nothing goes unseen."""
        status, rule, failure, subject, grant, _ = finding
        program = subject.command["name"][:MAX_GRANT] if subject.command else None
        details = (subject.text, program, grant) if len(self._objections) < _MAX_OBJECTIONS else ()
        objection = Objection(status, rule.id if rule else None, bool(failure), *details)
        self._objections.add(objection)
        return objection


def _dependence(finding: Finding) -> tuple[Proviso | None, Rule | None]:
    return finding.proviso, finding.proviso and finding.rule

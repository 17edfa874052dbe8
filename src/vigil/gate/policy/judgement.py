"""Runs a policy's rules on one call, and gathers what they find.

A rule is judged once for the call, once for each part if it reads `command`, or once for each file
if it reads `file`. A rule on files only adds to what the others say: were it to count as a match,
a grant to read one folder would let any unknown program run there.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from vigil.gate.policy.cel.runtime import Program, Runtime
from vigil.gate.policy.document import Rule
from vigil.gate.policy.guards import KindGuard, file_kind
from vigil.gate.policy.model import STRICTNESS, Objection, Status, strictest
from vigil.gate.policy.subjects import Subject

WHOLE_CALL = Subject()

_MAX_OBJECTIONS = 100
_MAX_GRANT = 500
_FAILED = (
    "a field is missing, a value has an unexpected type or form, a text differs from the "
    "policy's only in spacing or look-alike characters, or the result is not a boolean"
)
_TOO_COSTLY = "it is too costly on this call"


class Step(NamedTuple):
    """A compiled rule."""

    rule: Rule
    programs: tuple[Program, ...]  # The rule matches if all of these are true.
    kinds: KindGuard | None
    grant: Program | None
    on_failure: Status
    reads_command: bool
    reads_file: bool


class Finding(NamedTuple):
    status: Status
    rule: Rule | None
    failure: str = ""  # This is the cause, if the rule failed or the part could not be judged.
    subject: Subject = WHOLE_CALL
    grant: str | None = None


class Judgement:
    def __init__(self, runtime: Runtime, variables: dict[str, Any], parts: list[Subject]) -> None:
        """The runtime must have begun with these variables, which change from part to part."""
        self.findings: list[Finding] = []
        self.complete = not any(part.too_costly for part in parts)
        self._runtime, self._variables, self._parts = runtime, variables, parts
        self._matched: set[int] = set()  # This has the ids of subjects.
        self._rank = -1

    def apply(self, steps: list[Step]) -> None:
        """The steps come strictest first."""
        run = self._runtime.run
        for step in steps:
            worst = max(STRICTNESS[step.rule.then], STRICTNESS[step.on_failure])
            if self._rank >= max(worst, STRICTNESS["deny"]):
                self._matched.add(id(WHOLE_CALL))  # The default cannot be stricter either.
                return
            for subject in self._subjects(step):
                matched: bool | None = True
                for program in step.programs:
                    if (answer := run(program)) is not True:
                        matched = answer
                        if answer is False:
                            break
                if matched is False:
                    continue
                if not step.reads_file:
                    self._matched.add(id(subject))
                if matched:
                    self._add(step.rule.then, step.rule, subject, step.grant)
                    continue
                cause = _TOO_COSTLY if self._runtime.exhausted else _FAILED
                self._add(step.on_failure, step.rule, subject, failure=cause)
                if self._runtime.exhausted:
                    self.complete = False
                    self._matched.add(id(WHOLE_CALL))  # A failure is no milder than the default.
                    return

    def finish(self, default: Status, grant: Program | None) -> None:
        """Fails each part that cannot be judged, and gives the default to each that is left."""
        for part in self._parts:
            if part.problem:
                self._add(strictest("hold", default), None, part, failure=part.problem)
        for part in self._parts if id(WHOLE_CALL) not in self._matched else ():
            if not part.problem and id(part) not in self._matched:
                self._variables["command"] = part.command
                self._add(default, None, part, grant)
        if not self._parts:
            self._add(default, None, WHOLE_CALL)

    def _subjects(self, step: Step) -> Iterator[Subject]:
        """Sets the variables for each judging of the rule."""
        if not step.reads_command and not step.reads_file:
            yield WHOLE_CALL
            return
        runtime = self._runtime
        for part in self._parts:
            if step.reads_command and not part.command:
                continue
            self._variables["command"] = part.command
            kind = part.kind if step.reads_command else ""
            for file in part.files if step.reads_file else [None]:
                self._variables["file"] = file
                if not step.kinds or not step.kinds.excludes(
                    runtime, kind, file and file_kind(file)
                ):
                    yield part

    def _add(
        self,
        status: Status,
        rule: Rule | None,
        subject: Subject,
        grant: Program | None = None,
        failure: str = "",
    ) -> None:
        text = self._runtime.value(grant) if grant and status in ("ask", "hold") else None
        if grant and self._runtime.exhausted:
            self.complete = False
        usable = isinstance(text, str) and text.strip() and len(text) <= _MAX_GRANT
        self.findings.append(Finding(status, rule, failure, subject, text if usable else None))
        self._rank = max(self._rank, STRICTNESS[status])


def objections(findings: list[Finding]) -> tuple[Objection, ...]:
    """Past a limit, only the rule is kept, and without a grant, so that nothing goes unseen."""
    found: dict[Objection, None] = {}
    for status, rule, failure, subject, grant in findings:
        if STRICTNESS[status] > STRICTNESS["alert"]:
            program = subject.command["name"][:_MAX_GRANT] if subject.command else None
            details = (subject.text, program, grant) if len(found) < _MAX_OBJECTIONS else ()
            found[Objection(status, rule.id if rule else None, bool(failure), *details)] = None
    return tuple(found)

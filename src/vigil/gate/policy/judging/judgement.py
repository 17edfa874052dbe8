"""Runs a policy's rules on one call, and gathers what they find.

A rule is judged once for the call, once for each part if it reads `command`, or once for each file
if it reads `file`. A rule on files only adds to what the others say: were it to count as a match,
a grant to read one folder would let any unknown program run there.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from vigil.gate.policy.cel.exact import Leaf
from vigil.gate.policy.cel.runtime import Program, Runtime
from vigil.gate.policy.document import Rule
from vigil.gate.policy.guards import KindGuard, file_kind
from vigil.gate.policy.judging.counting import Counting
from vigil.gate.policy.judging.findings import FAILED, MAX_GRANT, WHOLE_CALL, Finding, Proviso
from vigil.gate.policy.model import STRICTNESS, Status, strictest
from vigil.gate.policy.settling.assessment import EVERY_PART
from vigil.gate.policy.settling.formula import Formula, is_constant, simplify, size_of
from vigil.gate.policy.subjects import Subject

# A call's parts multiply what is left to work out under the lock, so they may leave only this much.
_MAX_LEFT_BY_PARTS = 1000
_TOO_COSTLY = "it is too costly on this call"


class Step(Struct, frozen=True):
    """A compiled rule."""

    rule: Rule
    programs: tuple[Program, ...]  # The rule matches if all of these are true.
    formula: Formula  # If it reads counters, this must be true as well.
    kinds: KindGuard | None
    grant: Program | None
    on_failure: Status
    reads_command: bool
    reads_file: bool


class Judgement:
    def __init__(
        self,
        runtime: Runtime,
        variables: dict[str, Any],
        parts: list[Subject],
        counting: Counting | None,
    ) -> None:
        """The runtime must have begun with these variables, which change from part to part."""
        self.findings: list[Finding] = []
        self.complete = not any(part.too_costly for part in parts)
        self._runtime, self._variables, self._parts = runtime, variables, parts
        self._counting = counting
        # These two go by `_number`. The second has the counters on which a match still depends.
        self._matched: set[int] = set()
        self._undecided: dict[int | None, tuple[str, ...]] = {}
        self._left_by_parts = 0
        self._rank = -1

    def apply(self, steps: list[Step]) -> None:
        """The steps come strictest first."""
        run_all = self._runtime.run_all
        for step in steps:
            worst = max(STRICTNESS[step.rule.then], STRICTNESS[step.on_failure])
            if self._rank >= max(worst, STRICTNESS["deny"]):
                self._matched.add(EVERY_PART)  # The default cannot be stricter either.
                return
            for subject in self._subjects(step):
                matched, cause = run_all(step.programs), FAILED
                if step.formula and matched is not False:
                    matched, cause = self._reduce(step, matched, subject)
                if matched is False:
                    continue
                if not step.reads_file:
                    self._matched.add(_number(subject))
                if matched:
                    self._add(step.rule.then, step.rule, subject, step.grant)
                    continue
                cause = _TOO_COSTLY if self._runtime.exhausted else cause
                self._add(step.on_failure, step.rule, subject, failure=cause)
                if self._runtime.exhausted:
                    self.complete = False
                    self._matched.add(EVERY_PART)  # A failure is no milder than the default.
                    return

    def finish(self, default: Status | None, grant: Program | None) -> None:
        """Fails each part that cannot be judged, and gives any default to each that is left."""
        for part in self._parts:
            if part.problem:
                self._add(strictest("hold", default or "hold"), None, part, failure=part.problem)
        if default is None:
            return
        for part in self._parts if EVERY_PART not in self._matched else ():
            number = _number(part)
            if part.problem or number in self._matched:
                continue
            if number in self._undecided or EVERY_PART in self._undecided:
                self._add_fallback(default, part)
            else:
                self._variables["command"] = part.command
                self._add(default, None, part, grant)
        if not self._parts:
            self._add(default, None, WHOLE_CALL)

    def _reduce(self, step: Step, guard: bool | None, subject: Subject) -> tuple[bool | None, str]:
        """The answer of a rule that reads counters, and the cause if it fails.

        If the answer depends on their values, a finding says so, and for now it is False.
        """
        counting, cause = self._counting, FAILED
        reads: dict[str, None] = {}
        assert counting

        def resolve(unknown: Leaf | str) -> Formula:
            nonlocal cause
            if isinstance(unknown, Leaf):
                return unknown.value(self._runtime)
            if counting.find_key(unknown) is None:
                cause = f"it reads the counter {unknown}, and {counting.why_no_key(unknown)}"
                return None
            reads[unknown] = None
            return unknown

        condition = simplify(step.formula if guard else ("&&", None, step.formula), resolve)
        if is_constant(condition):
            return condition, cause
        if step.reads_command or step.reads_file:
            self._left_by_parts += size_of(condition)
            if self._left_by_parts > _MAX_LEFT_BY_PARTS:
                return None, _TOO_COSTLY
        if self._runtime.exhausted:
            return None, _TOO_COSTLY
        part = None if step.reads_file else _number(subject)
        self._undecided[part] = (*self._undecided.get(part, ()), *reads)
        proviso = Proviso(tuple(reads), part, condition, step.on_failure)
        self.findings.append(Finding(step.rule.then, step.rule, "", subject, None, proviso))
        return False, cause

    def _add_fallback(self, default: Status, part: Subject) -> None:
        """It offers no grant, which would lift the limit that a counter sets."""
        number = _number(part) if _number(part) in self._undecided else EVERY_PART
        reads = dict.fromkeys((*self._undecided.get(EVERY_PART, ()), *self._undecided[number]))
        self.findings.append(Finding(default, None, "", part, None, Proviso(tuple(reads), number)))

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
        usable = isinstance(text, str) and text.strip() and len(text) <= MAX_GRANT
        self.findings.append(Finding(status, rule, failure, subject, text if usable else None))
        self._rank = max(self._rank, STRICTNESS[status])


def _number(subject: Subject) -> int:
    return EVERY_PART if subject is WHOLE_CALL else id(subject)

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
from vigil.gate.policy.judging.findings import FAILED, MAX_GRANT, WHOLE_CALL, Finding, If, Unless
from vigil.gate.policy.model import STRICTNESS, Status, strictest
from vigil.gate.policy.settling.formula import (
    Formula,
    is_constant,
    simplify,
    size_of,
    without_shortcuts,
)
from vigil.gate.policy.subjects import Subject

# A rule can leave a different condition for each part of a call, to be settled under the lock.
# Beyond each rule's first, these may have only this many terms in all.
_MAX_FURTHER_TERMS = 300
_NONE = Unless()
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
        self._matched: set[int] = set()  # This has the ids of subjects.
        self._undecided: dict[int, Unless] = {}  # These conditions could still match each.
        self._conditions: dict[str, dict[object, If]] = {}  # Each rule has left these.
        self._further_terms = 0
        self._rank = -1
        self._steps: list[Step] = []

    def apply(self, steps: list[Step]) -> None:
        """The steps come strictest first."""
        run_all, self._steps = self._runtime.run_all, steps
        for at, step in enumerate(steps):
            if self._rank >= STRICTNESS["deny"] and self._rank >= max(
                STRICTNESS[step.rule.then], STRICTNESS[step.on_failure]
            ):
                self._matched.add(id(WHOLE_CALL))  # The default cannot be stricter either.
                return
            for subject in self._subjects(step):
                matched, cause = run_all(step.programs), FAILED
                if step.formula and matched is not False:
                    matched, cause = self._reduce(step, matched, subject)
                if matched is False:
                    continue
                if not step.reads_file:
                    self._matched.add(id(subject))
                if matched:
                    self._add(step.rule.then, step.rule, subject, step.grant)
                    continue
                cause = _TOO_COSTLY if self._runtime.exhausted else cause
                self._add(step.on_failure, step.rule, subject, failure=cause)
                if self._runtime.exhausted:
                    self.complete = False
                    self._matched.add(id(WHOLE_CALL))  # A failure is no milder than the default.
                    self._fail_reviewed(steps[at + 1 :], WHOLE_CALL, cause)
                    return

    def finish(self, default: Status | None, grant: Program | None) -> None:
        """Fails each part that cannot be judged, and gives any default to each that is left."""
        unjudged = [part for part in self._parts if part.problem]
        for part in unjudged:
            self._add(strictest("hold", default or "hold"), None, part, failure=part.problem)
        if unjudged:
            on_parts = [step for step in self._steps if step.reads_command or step.reads_file]
            self._fail_reviewed(on_parts, unjudged[0], unjudged[0].problem)
        if default is None:
            return
        for part in self._parts if id(WHOLE_CALL) not in self._matched else ():
            if part.problem or id(part) in self._matched:
                continue
            if self._undecided and (unless := self._conditions_on(part)).numbers:
                # It offers no grant, which would lift the limit that a counter sets.
                self.findings.append(Finding(default, None, "", part, None, unless))
            else:
                self._variables["command"] = part.command
                self._add(default, None, part, grant)
        if not self._parts:
            self._add(default, None, WHOLE_CALL)

    def _fail_reviewed(self, steps: list[Step], subject: Subject, cause: str) -> None:
        """These rules never had their say, and that must not spare the call their reviews."""
        for step in steps:
            if step.rule.review:
                self._add(step.on_failure, step.rule, subject, failure=cause)

    def _reduce(self, step: Step, guard: bool | None, subject: Subject) -> tuple[bool | None, str]:
        """The answer of a rule that reads counters, and the cause if it fails.

        If the answer depends on their values, a finding says so, and for now it is False.
        A rule that holds the call whatever they are leaves such a finding too, so that a release
        for its other reason does not get past its limit unseen.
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
        if holds := condition is True and step.rule.then in ("ask", "hold"):
            condition = without_shortcuts(step.formula, resolve)
            if self._runtime.exhausted:
                return None, _TOO_COSTLY
        if is_constant(condition):
            return holds or condition, cause
        left = self._conditions.setdefault(step.rule.id, {})
        if (key := (condition, holds)) not in left:
            self._further_terms += size_of(condition) if left else 0
            if left and self._further_terms > _MAX_FURTHER_TERMS:
                return None, _TOO_COSTLY
            # Any rule on the whole call spares every part, so those share a number.
            number = -1 if subject is WHOLE_CALL else len(self.findings)
            left[key] = If(condition, tuple(reads), None if holds else step.on_failure, number)
        if self._runtime.exhausted:
            return None, _TOO_COSTLY
        if not (step.reads_file or holds):
            unless = Unless(frozenset([left[key].number]), frozenset(left[key].reads))
            self._undecided[id(subject)] = unless.joined(self._undecided.get(id(subject), _NONE))
        self.findings.append(Finding(step.rule.then, step.rule, "", subject, None, left[key]))
        return holds, cause

    def _conditions_on(self, part: Subject) -> Unless:
        return self._undecided.get(id(WHOLE_CALL), _NONE).joined(
            self._undecided.get(id(part), _NONE)
        )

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

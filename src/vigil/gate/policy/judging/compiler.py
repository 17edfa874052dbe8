"""Compiles rules and counters. It yields often, so that the caller can let other work run."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TypeVar

from vigil.gate.policy.cel.exact import FormulaWriter, reads_counters
from vigil.gate.policy.cel.runtime import Program, Runtime
from vigil.gate.policy.cel.syntax import Node, parse
from vigil.gate.policy.cel.translate import VARIABLES, Translator, free_names, unknown
from vigil.gate.policy.document import Counter, Document, Rule
from vigil.gate.policy.guards import KindGuard, guard_by_kind, reads, split_by_tool
from vigil.gate.policy.judging.counting import CompiledCounter
from vigil.gate.policy.judging.judgement import Step
from vigil.gate.policy.model import STRICTNESS, Mistake, Status, strictest
from vigil.gate.policy.settling.formula import Formula, is_constant, size_of
from vigil.gate.policy.subjects import COMMAND_FIELDS, FILE_FIELDS
from vigil.times import parse_duration

T = TypeVar("T")
Steps = Generator[None, None, T]

MAX_TERMS = 10_000  # This bounds the work that a policy can leave for the lock.

_SUBJECTS = {"command", "file"}
_SCOPES = ("agent", "conversation", "owner", "org")


class Compiler:
    def __init__(self, runtime: Runtime, fields: Document) -> None:
        self.guards_read_agent = False
        self._fields = fields
        self._terms = 0
        self._translator = Translator(runtime, {"command": COMMAND_FIELDS, "file": FILE_FIELDS})

    def has_read(self, variable: str) -> bool:
        return variable in self._translator.variables_read

    def rule(self, rule: Rule) -> Steps[tuple[Program | None, Step]]:
        """The rule's guard, and the rest of it."""
        fields, translator = self._fields, self._translator
        default: Status = "pass" if fields.default == "abstain" else fields.default
        strict = STRICTNESS[rule.then] > min(STRICTNESS[default], STRICTNESS["alert"])
        translator.variables_read -= _SUBJECTS
        writer, formula = FormulaWriter(translator, list(fields.counters)), None
        with located("when"):
            guard, rest = yield from self._guard(parse(rule.when), strict)
            programs: tuple[Program, ...] = ()
            if rest and reads_counters(rest):
                formula = yield from self._formula(writer.condition(rest, strict))
            elif rest:
                programs = ((yield from self._program(rest, strict)),)
            read = translator.variables_read & _SUBJECTS
            if "command" in read and not fields.shell:
                raise Mistake("to read `command`, name the shell's tool: `shell: {Bash: command}`")
            if "file" in read and not (fields.shell or fields.files):
                raise Mistake("to read `file`, name the tools under `shell` or `files`")
            by_kind = guard_by_kind(rest) if rest and read else None
            kinds = KindGuard((yield from self._program(by_kind, strict))) if by_kind else None
        if "file" in read and rule.then == "pass":
            raise Mistake("a rule that reads `file` only restricts, so it cannot pass", "then")
        grant = yield from self.grant(rule.grant, read)
        return guard, Step(
            rule=rule,
            programs=programs,
            formula=formula,
            kinds=kinds,
            grant=None if formula else grant,
            on_failure=strictest("deny" if rule.then in ("deny", "collapse") else "hold", default),
            reads_command="command" in read,
            reads_file="file" in read,
        )

    def counter(self, name: str, counter: Counter) -> Steps[tuple[Program | None, CompiledCounter]]:
        """The counter's guard, and the rest of it."""
        with located("when"):
            guard, rest = yield from self._guard(_parse_for_counter(counter.when), True)
            programs = ((yield from self._program(rest, True)),) if rest else ()
        with located("add"):
            writer = FormulaWriter(self._translator, [])
            add = yield from self._formula(writer.number(_parse_for_counter(counter.add)))
            if is_constant(add) and add < 0:
                raise Mistake("add cannot be negative, since a counter only grows")
        per: str | Program = counter.per
        if counter.per not in _SCOPES:
            with located("per"):
                tree = _parse_for_counter(counter.per)
                if tree.kind in ("name", "literal") and tree.text not in VARIABLES:
                    choices = unknown("per", tree.text, _SCOPES)
                    raise Mistake(f"{choices} (or an expression, such as args.customer_id)")
                per = yield from self._program(tree, False)
        over = parse_duration(counter.over, "over") if counter.over else None
        return guard, CompiledCounter(name, programs, add, per, over)

    def grant(self, text: str, readable: set[str]) -> Steps[Program | None]:
        if not text:
            return None
        self._translator.variables_read -= _SUBJECTS
        try:
            program = yield from self._program(parse(text), False)
        except Mistake as mistake:
            raise Mistake(f"grant: {mistake}", "grant") from None
        if unset := self._translator.variables_read & _SUBJECTS - readable:
            raise Mistake(f"grant reads `{min(unset)}`, which is not judged here", "grant")
        return program

    def _guard(self, tree: Node, strict: bool) -> Steps[tuple[Program | None, Node | None]]:
        guard, rest = split_by_tool(tree)
        if not guard:
            return None, rest
        self.guards_read_agent |= reads(guard, "agent_id")
        return (yield from self._program(guard, strict)), rest

    def _program(self, tree: Node, strict: bool) -> Steps[Program]:
        yield
        return (yield from self._checked(self._translator.program(tree, strict)))

    def _formula(self, formula: Formula) -> Steps[Formula]:
        self._terms += size_of(formula)
        if self._terms > MAX_TERMS:
            raise Mistake(
                f"the expressions on counters can have at most {MAX_TERMS:,} terms in all"
            )
        yield
        return (yield from self._checked(formula))

    def _checked(self, compiled: T) -> Steps[T]:
        """Compiles the patterns that the translator has just met."""
        while self._translator.unchecked_patterns:
            yield
            self._translator.check_pattern(self._translator.unchecked_patterns.pop())
        return compiled


@contextmanager
def located(*place: str | int) -> Iterator[None]:
    """Says of any mistake inside that it lies under this place in the document."""
    try:
        yield
    except Mistake as mistake:
        raise Mistake(str(mistake), *place, *mistake.place) from None


def _parse_for_counter(text: str) -> Node:
    tree = parse(text)
    names = free_names(tree)
    if subjects := names & _SUBJECTS:
        raise Mistake(
            f"a counter counts whole calls, so it cannot read `{min(subjects)}`; "
            "test `tool` or `args` here, since only a rule can read both"
        )
    if "counters" in names:
        raise Mistake("only a rule's `when` can read a counter")
    return tree

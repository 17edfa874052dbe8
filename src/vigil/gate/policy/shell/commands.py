"""Lists one simple command with all that it runs, and finds what it changes in the shell."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from vigil.gate.policy.shell.expansion import (
    DEFAULT_IFS,
    FOLDER,
    NUMBER,
    NUMERIC,
    ORDINARY,
    UNKNOWN,
    Facts,
    Value,
    fields,
    literal,
    single,
)
from vigil.gate.policy.shell.knowledge import Usage, knowledge
from vigil.gate.policy.shell.limits import MAX_PARTS, Budget, Unparsable, Unsure
from vigil.gate.policy.shell.parts import Command
from vigil.gate.policy.shell.paths import UNKNOWN_FOLDER, resolve
from vigil.gate.policy.shell.programs import Wrapped, variables_set, wrapped
from vigil.gate.policy.shell.scanner import scan
from vigil.gate.policy.shell.tokens import NAME, Piece, Script, Token, Word, bare

Ways = list[Facts]

_INHERITED = (ORDINARY, FOLDER, "HOME", "CDPATH")
_MAX_FACTS = 256
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


class Outcome(NamedTuple):
    succeeded: Ways
    failed: Ways

    @property
    def ways(self) -> Ways:
        return self.succeeded + self.failed

    @staticmethod
    def either(outcomes: Iterable["Outcome"]) -> "Outcome":
        total = Outcome([], [])
        for outcome in outcomes:
            total.succeeded.extend(outcome.succeeded)
            total.failed.extend(outcome.failed)
        return total


class Place(NamedTuple):
    """What a command takes from those around it."""

    script: Script
    stdin: str = "inherited"
    wrappers: tuple[str, ...] = ()
    environment: tuple[tuple[str, Value], ...] = ()

    def command(self, token: Token, **details: Any) -> Command:
        words = [*token.words, *(each.word for each in token.redirections)]
        words += [each.word for each in token.assignments]
        expands = tuple(name for word in words for name in _expanded(word))
        return Command(token.span, self.stdin, self.wrappers, expands=expands, **details)

    def redirected(self, token: Token) -> "Place":
        stdin = self.stdin
        for each in token.redirections:
            if int(each.descriptor or each.operator[0] != "<") == 0:
                piped = each.operator == "<&" or any(p.kind == "pipe" for p in each.word)
                stdin = "text" if each.operator.startswith("<<") else "pipe" if piped else "file"
        return self._replace(stdin=stdin)


def _expanded(word: Word) -> Iterator[str]:
    """The variables whose values may become part of the word."""
    for piece in word:
        if piece.kind in ("variable", "parameter"):
            yield from re.findall(NAME, piece.text)
            yield from _expanded(piece.inner)


def common(ways: Ways) -> Facts:
    first, *others = ways
    return {key: value for key, value in first.items() if all(o.get(key) == value for o in others)}


def _without(facts: Facts, *names: str) -> dict[str, Value]:
    gone = {*names, *(NUMERIC + name for name in names)}
    return {key: value for key, value in facts.items() if key not in gone}


def _assign(facts: Facts, name: str, value: Value) -> Facts:
    if not re.fullmatch(NAME, name) or re.fullmatch(knowledge().special_variables, name):
        raise Unsure("a variable that the shell itself acts on is set")
    changed = _without(facts, name)
    if ORDINARY in facts and len(facts) < _MAX_FACTS and value != UNKNOWN:
        changed[name] = value._replace(many=False)
        if value.numeric:
            changed[NUMERIC + name] = NUMBER
    return changed


def _folder(facts: Facts) -> str:
    return facts[FOLDER].text if FOLDER in facts else UNKNOWN_FOLDER


def _moved(facts: Facts, target: Value) -> Facts:
    path = resolve(target, _folder(facts))
    changed = _without(facts, FOLDER, "PWD")
    if target.known and not path.startswith(UNKNOWN_FOLDER) and len(path) < 4096:
        changed[FOLDER] = changed["PWD"] = literal(path)
    return changed


class Commands(ABC):
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.jumps: Ways = []  # the facts at each `break` and `continue`
        self.aborts: Ways = []  # the facts wherever an error may end the line
        self.found: dict[Command, None] = {}

    @abstractmethod
    def script(self, script: Script, facts: Facts, place: Place) -> Outcome: ...

    def note(self, command: Command, facts: Facts) -> None:
        values = [*command.words, *(value for _, value in command.assignments)]
        values += [target for _, _, target in command.redirections]
        folder = _folder(facts)
        self.budget.spend(
            1 + len(command.expands) + sum(1 + len(value.stretches) for value in values),
            sum(len(value.text) + len(folder) for value in values),
        )
        self.found[command._replace(folder=folder)] = None
        if len(self.found) > MAX_PARTS:
            raise Unparsable(f"the script has more than {MAX_PARTS} parts")

    def _unsure(self, command: Command, facts: Facts, why: Unsure) -> Outcome:
        self.note(Command(command.span, kind="unknown", reason=str(why)), facts)
        return Outcome([{}], [{}])

    def prepare(self, token: Token, facts: Facts, place: Place, *, repeated: bool = False) -> Facts:
        """Lists what expanding the token's words runs and sets."""
        words = [*token.words, *(each.word for each in token.redirections)]
        for word in words:
            facts = self._effects(word, token, facts, place, repeated)
        return facts

    def _effects(
        self, word: Word, token: Token, facts: Facts, place: Place, repeated: bool = False
    ) -> Facts:
        self.budget.spend(len(word))
        for piece in word:
            facts = self._effects(piece.inner, token, facts, place)
            if piece.script:
                piped = place._replace(stdin="pipe") if piece.kind == "pipe" else place
                first_abort = len(self.aborts)
                with self.budget.deeper():
                    self.script(piece.script, facts, piped)
                del self.aborts[first_abort:]
            elif piece.kind in ("parameter", "arithmetic", "number"):
                self.aborts.append(facts)
                try:
                    variables = self._variables_set_by(piece, token, facts, repeated)
                except Unsure as why:
                    facts = common(self._unsure(place.command(token), facts, why).ways)
                    continue
                if variables:
                    command = place.command(token, kind="assignment", assignments=variables)
                    facts = common(self.run(command, facts, place).ways)
                    self.aborts.append(facts)
        return facts

    def _variables_set_by(
        self, piece: Piece, token: Token, facts: Facts, repeated: bool
    ) -> tuple[tuple[str, Value], ...]:
        """Arithmetic takes a variable's value as an expression, whose subscripts can run code."""
        if piece.evaluates:
            raise Unsure("a variable's value is taken as code")
        if piece.kind != "arithmetic":
            return ((piece.assigns, UNKNOWN),) if piece.assigns else ()
        unsure = Unsure("arithmetic uses a value that is known only at run time")
        if not single(
            tuple(p for p in piece.inner if p.kind != "text"), facts, self.budget
        ).numeric:
            raise unsure
        text = "".join(p.text if p.kind == "text" else "\0" for p in piece.inner)
        text = " ".join(text.split())
        self.budget.spend(len(text) // 8)
        if re.search(r"\[|[A-Za-z_][0-9]*+\x00|\x00[0-9]{0,64}+\w", text):
            raise unsure
        # Only the start of `((i = 0; ...))` is certain to be reached.
        first = re.match(rf"\s*+({NAME})\s*+=\s*+(?:0|[1-9][0-9]*+)\s*+(?:;|\Z)", text)
        alone = token.words == [(piece,)] and not token.redirections and not repeated
        started = first[1] if first and alone else ""
        variables = {}
        for use in re.finditer(NAME, text):
            name, around = use[0], text[use.end() : use.end() + 5].lstrip()
            numeric = NUMERIC + name in facts or name == started
            if not numeric and not re.match("=[^=]", around):
                raise unsure
            before = text[max(0, use.start() - 3) : use.start()].rstrip()
            changes = re.match(r"=[^=]|\+\+|--|([-+*/%&|^]|<<|>>)=", around)
            if changes or before.endswith(("++", "--")):
                variables[name] = NUMBER if numeric else UNKNOWN
        return tuple(variables.items())

    def simple(self, token: Token, facts: Facts, place: Place) -> Outcome:
        for word in token.words:
            facts = self._effects(word, token, facts, place)
        words = self._words(token, facts)
        assignments, assigned = [], facts
        for name, word in token.assignments:
            assigned = self._effects(word, token, assigned, place)
            assignments.append((name, single(word, assigned, self.budget, assigned=True)))
            try:
                assigned = _assign(assigned, *assignments[-1])
            except Unsure:  # `run` reports it
                assigned = {}
        # Shells differ on whether a redirection sees the command's own assignments.
        seen = common([facts, assigned])
        for each in token.redirections:
            seen = self._effects(each.word, token, seen, place)
        redirections = tuple(
            (each.descriptor, each.operator, target)
            for each in token.redirections
            for target in (
                [single(each.word, seen, self.budget)]
                if each.operator.startswith("<<")
                else fields(each.word, seen, self.budget)
            )
        )
        # A variable that is set only for this command keeps its value, unless an expansion set it.
        plain = all(p.kind in ("text", "variable") for _, word in token.assignments for p in word)
        plain = plain and all(p.kind == "text" for each in token.redirections for p in each.word)
        place = place.redirected(token)
        command = place.command(
            token,
            kind="command" if words else "assignment" if assignments else "redirection",
            words=words,
            assignments=(*place.environment, *assignments) if words else tuple(assignments),
            redirections=redirections,
        )
        facts = facts if plain else seen
        outcome = self.run(command, facts, place)
        if token.name == "[[":
            return self._tested(command, facts) or outcome
        return Outcome(outcome.succeeded, outcome.failed + [facts] * bool(redirections))

    def _words(self, token: Token, facts: Facts) -> tuple[Value, ...]:
        if token.name:
            return (literal(token.name), *(single(w, facts, self.budget) for w in token.words))
        exports = bool(token.words) and bare(token.words[0]) == "export"
        values: list[Value] = []
        for word in token.words:
            if exports and re.match(NAME + "=[^{]*+$", bare(word)):
                values.append(single(word, facts, self.budget))
            else:
                values += fields(word, facts, self.budget)
        return tuple(values)

    def _tested(self, command: Command, facts: Facts) -> Outcome | None:
        """`[[ ]]` compares numbers by arithmetic, and `-v` evaluates a subscript."""
        words = [*command.words, literal("")]
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            compares = word.text in _COMPARISONS and not (before.numeric and after.numeric)
            if compares or (word.text == "-v" and not re.fullmatch(NAME, after.text)):
                why = Unsure("a test evaluates a value that is known only at run time")
                return self._unsure(command, facts, why)
        return None

    def run(
        self, command: Command, facts: Facts, place: Place, *, in_shell: bool = True
    ) -> Outcome:
        try:
            return self._run(command, facts, place, in_shell)
        except Unsure as why:
            return self._unsure(command, facts, why)

    def _run(self, command: Command, facts: Facts, place: Place, in_shell: bool) -> Outcome:
        if command.words and (not command.words[0].known or command.words[0].text[:1] == "-"):
            raise Unsure("the program is known only at run time")
        path, args = command.words[0].text if command.words else "", list(command.words[1:])
        usage = knowledge().wrappers.get(knowledge().usual_name(posixpath.basename(path)))
        variables, inners = [], []
        try:
            variables = variables_set(path, args) if in_shell else []
            inners = list(wrapped(usage, args, self.budget)) if usage else []
        finally:
            own = inners[0].own if inners else None
            assignments = (*command.assignments, *variables)
            self.note(command._replace(assignments=assignments, own=own), facts)
        assigned = facts
        for name, value in (*command.assignments, *variables):
            self.budget.spend(len(facts) // 16)
            assigned = _assign(assigned, name, value)
        if not command.words:
            return Outcome([assigned], [assigned])
        # Some builtins keep the assignments before them, in some shells.
        passing = common([facts, assigned])
        if usage:
            same_shell = in_shell and usage.builtin and "/" not in path
            start = passing if same_shell else self._child(passing, usage)
            outcomes = [self._wrapped(inner, command, start, place, same_shell) for inner in inners]
            if same_shell and outcomes:
                ends = Outcome.either(outcomes)
                names = [name for name, _ in command.assignments]
                return Outcome(
                    [_without(each, *names) for each in ends.succeeded],
                    [_without(each, *names) for each in ends.failed],
                )
        if variables:
            names = [name for name, _ in command.assignments]
            return Outcome([_without(assigned, *names) if names else assigned], [passing])
        return self._builtin(path, args, passing) if in_shell else Outcome([], [])

    def _child(self, facts: Facts, usage: Usage) -> Facts:
        kept = {key: facts[key] for key in _INHERITED if key in facts}
        return _without(kept, *["HOME"] * usage.resets) | {"IFS": DEFAULT_IFS}

    def _wrapped(
        self, inner: Wrapped, outer: Command, facts: Facts, place: Place, same_shell: bool
    ) -> Outcome:
        program = posixpath.basename(outer.words[0].text)
        environment = (*outer.assignments, *inner.assignments)
        place = place._replace(wrappers=(*outer.wrappers, program), environment=environment)
        if inner.folder:
            facts = _moved(facts, inner.folder)
        with self.budget.deeper():
            if inner.script is None:
                words = tuple(inner.words)
                command = Command(outer.span, outer.stdin, place.wrappers, words, environment)
                return self.run(command, facts, place, in_shell=same_shell)
            source = place.script.source.inner(inner.script, outer.span)
            if not same_shell:
                source = source._replace(portable=program != "bash")
            return self.script(scan(source, self.budget), facts, place)

    def _builtin(self, name: str, args: list[Value], facts: Facts) -> Outcome:
        if name in ("cd", "chdir", "pushd", "popd"):
            return Outcome([_moved(facts, self._destination(name, args, facts))], [facts])
        if name in ("source", "."):
            pattern = knowledge().stays_in_folder
            stays = len(args) == 1 and args[0].known and re.fullmatch(pattern, args[0].text)
            left = self._child(facts, Usage()) if stays else {}
            return Outcome([left], [left])
        if name in ("break", "continue"):
            self.jumps.append(facts)
        if name in ("break", "continue", "exit", "return", "shift"):
            plain = len(args) < 2 and all(arg.numeric for arg in args)
            if not plain:
                self.aborts.append(facts)
            elif name == "exit" and ORDINARY in facts:
                return Outcome([], [])
        return Outcome([facts], [facts])

    def _destination(self, name: str, args: list[Value], facts: Facts) -> Value:
        if args[:1] == [literal("--")]:
            args = args[1:]
        if name == "cd" and not args:
            return facts.get("HOME", UNKNOWN)
        if name not in ("cd", "pushd") or len(args) != 1 or ORDINARY not in facts:
            return UNKNOWN
        text = args[0].text
        searched = facts.get("CDPATH") != literal("") and not text.startswith(("/", "./", "../"))
        return UNKNOWN if searched or text.startswith(("-", "+")) else args[0]

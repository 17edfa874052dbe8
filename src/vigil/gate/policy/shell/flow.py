"""Follows a script in order, and lists a command once for each way in which it may run.

The facts are what is certain at one point on one way through the script: the folder, and the
values of variables. A `cd` that may fail makes two ways; a loop keeps only what no turn changes.
"""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from vigil.gate.policy.shell import grammar
from vigil.gate.policy.shell.commands import Commands, Outcome, Place, Ways, common
from vigil.gate.policy.shell.expansion import (
    DEFAULT_IFS,
    FOLDER,
    NUMBER,
    ORDINARY,
    UNKNOWN,
    Facts,
    fields,
    literal,
)
from vigil.gate.policy.shell.limits import MAX_CHARACTERS, Budget, Unparsable
from vigil.gate.policy.shell.parts import Command
from vigil.gate.policy.shell.paths import absolute
from vigil.gate.policy.shell.scanner import scan
from vigil.gate.policy.shell.tokens import Script, Source, Token

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_WAYS = 8
_MAX_TURNS = 16  # a `for` over more words is followed once, with its variable unknown


def follow(text: str, folder: str | None, home: str | None, budget: Budget) -> list[Command]:
    """The commands of a script that starts in the folder. Raises Unparsable."""
    if len(text) > MAX_CHARACTERS:
        raise Unparsable(f"the script is longer than {MAX_CHARACTERS} characters")
    # Bash drops NUL, and uses the other two to mark its own quoting.
    if re.search("[\0\x01\x7f]", text):
        raise Unparsable("the script holds a control character")
    facts = {ORDINARY: literal(""), "IFS": DEFAULT_IFS, "CDPATH": literal("")}
    for names, path in (((FOLDER, "PWD"), folder), (("HOME",), home)):
        if path and path.startswith("/") and len(path) < 4096:
            facts |= dict.fromkeys(names, literal(absolute(path, None)))
    flow = _Flow(budget)
    script = scan(Source(text, (0, len(text))), flow.budget)
    flow.script(script, facts, Place(script))
    return sorted(flow.found, key=lambda command: command.span[0])


class _Flow(Commands):
    def script(self, script: Script, facts: Facts, place: Place) -> Outcome:
        self.budget.spend(len(script.tokens))
        place = place._replace(script=script)
        first_abort = len(self.aborts)
        lines: list[list[Node]] = [[]]
        for node in grammar.tree(script).children:
            if node.is_named and self._token(node, place).starts_line:
                lines.append([])
            lines[-1].append(node)
        outcome = Outcome([facts], [])
        for line in filter(None, lines):
            # After a failed expansion, bash drops the rest of the line and reads the next.
            outcome = self._sequence(line, outcome.ways + self.aborts[first_abort:], place)
        return Outcome(outcome.succeeded, outcome.failed + self.aborts[first_abort:])

    def _merged(self, ways: Iterable[Facts]) -> Ways:
        distinct: Ways = []
        for facts in ways:
            self.budget.spend(1 + len(facts) // 16)
            if facts not in distinct:
                distinct.append(facts)
            if len(distinct) > _MAX_WAYS:
                folders = dict.fromkeys(each.get(FOLDER) for each in distinct)
                groups = [[each for each in distinct if each.get(FOLDER) == f] for f in folders]
                distinct = [*map(common, groups if len(groups) <= _MAX_WAYS else [distinct])]
        return distinct

    def _token(self, node: "Node", place: Place) -> Token:
        if node.start_byte not in place.script.tokens:
            raise Unparsable(grammar.SYNTAX_ERROR)
        return place.script.tokens[node.start_byte]

    def _sequence(self, nodes: list["Node"], ways: Ways, place: Place) -> Outcome:
        outcome = Outcome(ways, [])
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if node.is_named:
                ways = self._merged(outcome.ways)
                outcome = self._statement(node, ways, place)
                if following and following.type == "&":
                    outcome = Outcome(ways, ways)
        return outcome

    def _statement(self, node: "Node", ways: Ways, place: Place) -> Outcome:
        succeeded: Ways = []
        failed: Ways = []
        for operator, commands in grammar.pipelines(node):
            start = self._merged({"": ways, "&&": succeeded, "||": failed}[operator])
            outcome = self._pipeline(commands, start, place)
            succeeded = self._merged(outcome.succeeded + (succeeded if operator == "||" else []))
            failed = self._merged(outcome.failed + (failed if operator == "&&" else []))
        return Outcome(succeeded, failed)

    def _pipeline(self, commands: list["Node"], ways: Ways, place: Place) -> Outcome:
        outcome = Outcome([], [])
        for at, node in enumerate(commands):
            here = place._replace(stdin="pipe") if at else place
            # A command that seems out of reach is listed all the same.
            outcome = Outcome.either(self._command(node, facts, here) for facts in ways or [{}])
        if not ways:
            return Outcome([], [])
        if len(commands) > 1:  # some shells run the last command in a subshell, and some do not
            return Outcome(ways + outcome.ways, ways + outcome.ways)
        if self._token(commands[0], place).negated:
            return Outcome(outcome.failed, outcome.succeeded)
        return outcome

    def _command(self, node: "Node", facts: Facts, place: Place) -> Outcome:
        token = self._token(node, place)
        if node.type == "command" and node.text == b"c":
            return self.simple(token, facts, place)
        with self.budget.deeper():
            if node.type == "function_definition":
                self.note(
                    place.command(token, kind="function", words=(literal(token.name),)), facts
                )
                # It may be called from anywhere, and may stand in for any program or builtin.
                self._command(node.children[-1], {}, place._replace(stdin="pipe"))
                return Outcome([{}], [{}])
            closer = node
            while closer.children:
                closer = closer.children[-1]
            redirected = self._token(closer, place)
            if redirected.redirections:
                facts = common(self.simple(redirected, facts, place).ways)
                place = place.redirected(redirected)
            ways = self._compound(node, token, facts, place)
            return Outcome(ways, ways + [facts] * bool(redirected.redirections))

    def _compound(self, node: "Node", token: Token, facts: Facts, place: Place) -> Ways:
        children = node.children
        match node.type:
            case "subshell":
                self._sequence(children, [facts], place)
                return [facts]
            case "compound_statement":
                return self._sequence(children, [facts], place).ways
            case "if_statement":
                return self._if(children, facts, place)
            case "case_statement":
                return self._case(node, self.prepare(token, facts, place), place)
            case "for_statement":
                return self._for(token, children[-1].children, facts, place)
            case "while_statement":

                def turn(start: Facts) -> Ways:
                    tested = self._sequence(children[:-1], [start], place).ways
                    return tested + self._sequence(children[-1].children, tested, place).ways

                return self._repeat(turn, facts)
        raise Unparsable(grammar.SYNTAX_ERROR)

    def _if(self, children: list["Node"], facts: Facts, place: Place) -> Ways:
        clauses = [node for node in children if node.type in ("elif_clause", "else_clause")]
        first = [node for node in children if node.type not in ("elif_clause", "else_clause")]
        untaken, ends = [facts], []
        for nodes in (first, *(clause.children for clause in clauses)):
            then = next((at for at, node in enumerate(nodes) if node.type == "then"), 0)
            taken, untaken = self._sequence(nodes[:then], untaken, place)
            ends += self._sequence(nodes[then:], taken, place).ways
        return ends + untaken

    def _case(self, node: "Node", facts: Facts, place: Place) -> Ways:
        ends, starts = [facts], [facts]
        for item in (child for child in node.children if child.type == "case_item"):
            starts = [self.prepare(self._token(item, place), each, place) for each in starts]
            ways = self._sequence(item.children[1:], starts, place).ways
            ends = self._merged(ends + starts + ways)
            if item.children[-1].type != ";;":
                starts = self._merged(starts + ways)
        return ends

    def _for(self, token: Token, body: list["Node"], facts: Facts, place: Place) -> Ways:
        facts = self.prepare(token, facts, place)
        values = [value for word in token.words for value in fields(word, facts, self.budget)]
        if any(value.arbitrary for value in values) or not values:
            values = [UNKNOWN]
        elif len(values) > _MAX_TURNS:
            values = [NUMBER if all(value.numeric for value in values) else UNKNOWN]

        def turn(start: Facts) -> Ways:
            if not token.name:
                start = self.prepare(token, start, place, repeated=True)
                return [start, *self._sequence(body, [start], place).ways]
            ends: Ways = []
            for value in values:
                variable = (token.name, value._replace(many=False))
                command = place.command(token, kind="assignment", assignments=(variable,))
                ends += self._sequence(body, self.run(command, start, place).ways, place).ways
            return ends

        return self._repeat(turn, facts)

    def _repeat(self, turn: Callable[[Facts], Ways], facts: Facts) -> Ways:
        """Follows a loop until its turns have nothing more to make uncertain."""
        first_jump = len(self.jumps)
        while True:
            ends = turn(facts) + self.jumps[first_jump:]
            self.budget.spend(len(ends))
            if (kept := common([facts, *ends])) == facts:
                return [facts]
            facts = kept

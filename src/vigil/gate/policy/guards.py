"""Finds the part of a rule that depends on few things, so that its answer can be remembered.

A guard is a weaker condition than its rule: where it is false, so is the rule. This holds with
failures too, because in CEL `false && failure` is false in either order.
"""

from collections.abc import Callable, Mapping
from itertools import product
from operator import itemgetter
from typing import Any

from vigil.gate.policy.cel.runtime import Program, Runtime
from vigil.gate.policy.cel.syntax import Node, operands
from vigil.gate.policy.cel.translate import path_of

# These fields make up the kind of a command, and of a file. A day's work has few kinds.
_COMMAND_KIND = ("kind", "name", "program", "path", "form", "wraps", "wrappers")
_FILE_KIND = ("access", "inside", "beside", "wildcard")
_KIND_FIELDS = {*product(["command"], _COMMAND_KIND), *product(["file"], _FILE_KIND)}
_MAX_KINDS = 1024
_MAX_KIND = 512


def reads(tree: Node, *variables: str) -> bool:
    return any(node.kind == "name" and node.text in variables for node in tree.walk())


def split_by_tool(tree: Node) -> tuple[Node | None, Node | None]:
    """A guard on the tool and agent alone, and a rest. `guard && rest` has the tree's value."""
    rest = [operand for operand in operands(tree, "&&") if _reads_call(operand)]
    return _guard(tree, _reads_call), _join("&&", rest)


def guard_by_kind(tree: Node) -> Node | None:
    """A guard on the kinds of the command and of the file alone."""
    return _guard(tree, _reads_more_than_kind)


file_kind = itemgetter(*_FILE_KIND)


def command_kind(command: Mapping[str, Any] | None) -> str:
    return repr([command[field] for field in _COMMAND_KIND]) if command else ""


class KindGuard:
    """Remembers the kinds of command and file that a rule cannot match."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._answers: dict[tuple[str, object], bool] = {}

    def excludes(self, runtime: Runtime, command: str, file: object) -> bool:
        kind = (command, file)
        answer = self._answers.get(kind)
        if answer is None:
            answer = runtime.run(self._program)
            if answer is not None and len(command) <= _MAX_KIND:
                if len(self._answers) == _MAX_KINDS:
                    self._answers.clear()
                self._answers[kind] = answer
        return answer is False


def _reads_call(tree: Node) -> bool:
    return reads(tree, "args", "context", "bii", "now", "counters", "command", "file")


def _reads_more_than_kind(tree: Node) -> bool:
    if path := path_of(tree, {}):
        return path[0] != "lists" and path not in _KIND_FIELDS
    return tree.kind == "name" or any(map(_reads_more_than_kind, tree.parts))


def _guard(tree: Node, varies: Callable[[Node], bool]) -> Node | None:
    if not varies(tree):
        return tree
    if tree.kind != "chain":
        return None
    guards = [guard for part in tree.parts if (guard := _guard(part, varies))]
    if tree.text == "||" and len(guards) < len(tree.parts):
        return None
    return _join(tree.text, guards)


def _join(sign: str, nodes: list[Node]) -> Node | None:
    return Node("chain", sign, tuple(nodes)) if len(nodes) > 1 else next(iter(nodes), None)

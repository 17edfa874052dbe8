"""Nests a script's commands with tree-sitter-bash, which sees only the script's outline."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from vigil.gate.policy.shell.limits import Unparsable
from vigil.gate.policy.shell.tokens import Script

if TYPE_CHECKING:
    from tree_sitter import Language, Node

SYNTAX_ERROR = "the script's keywords, brackets or operators do not fit together"


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def tree(script: Script) -> "Node":
    from tree_sitter import Parser

    root = Parser(_bash()).parse(script.outline.encode()).root_node
    if root.has_error:
        raise Unparsable(SYNTAX_ERROR)
    return root


def pipelines(statement: "Node") -> Iterator[tuple[str, list["Node"]]]:
    """A statement's pipelines, each with the `&&` or `||` before it."""
    commands: list[Node] = []
    operator, unread = "", [statement]
    while unread:
        node = unread.pop()
        if node.type in ("list", "pipeline"):
            unread += reversed(node.children)
        elif node.type in ("&&", "||"):
            yield operator, commands
            operator, commands = node.type, []
        elif node.is_named:
            commands.append(node)
    yield operator, commands

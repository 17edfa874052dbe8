"""Parses a CEL expression into a tree of nodes."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from vigil.gate.policy.model import Mistake

MAX_DEPTH = 24

Kind = Literal[
    "literal", "name", "list", "map", "field", "index", "call", "method", "unary", "binary",
    "chain", "choice",
]  # fmt: skip

_TOKEN = re.compile(
    r"""(?P<space>(?:[ \t\r\n\f]|//[^\n]*)+)
    | (?P<literal>
        [bB]?[rR] (?: "{3}.*?"{3} | '{3}.*?'{3} | "[^"\n]*" | '[^'\n]*' )
      | [bB]? (?: "{3}(?:\\.|[^\\])*?"{3} | '{3}(?:\\.|[^\\])*?'{3}
                | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
      | 0x[0-9a-fA-F]+[uU]? | \d*\.\d+(?:[eE][+-]?\d+)? | \d+(?:[eE][+-]?\d+|[uU])?
      | (?:true|false|null)\b )
    | (?P<sign> in\b | && | \|\| | [<>=!]= | [-+*/%<>!?:.,()\[\]{}] )
    | (?P<name> [A-Za-z_]\w* )
    | (?P<stray> .+ )  # This takes the rest, as a retry at each quote would be quadratic.
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_PRECEDENCE = (
    {"||"},
    {"&&"},
    {"==", "!=", "<", "<=", ">", ">=", "in"},
    {"+", "-"},
    {"*", "/", "%"},
)
_STRAY_HINTS = {
    "=": "compare with ==",
    "&": "write &&",
    "|": "write ||",
    **dict.fromkeys("\"'", "the string is never closed"),
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "use straight quotes"),
}


class Node(NamedTuple):
    kind: Kind
    text: str  # This is the literal, name or operator as it was written.
    parts: tuple["Node", ...] = ()  # A method's first part is its receiver.

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def literal_value(node: Node) -> Any:
    """The value of a literal, or None for any other node."""
    if node.kind != "literal":
        return None
    from vigil.gate.policy.cel.library import cel

    try:
        return cel.evaluate(node.text)
    except ValueError:
        quoted = node.text[-1] in "\"'"
        remedy = 'write a pattern with backslashes as r"..."' if quoted else "it is out of range"
        raise Mistake(f"{node.text[:60]} is not a valid literal; {remedy}") from None


def tidy(source: str) -> str:
    """The expression on one line and without comments, so that its layout does not count."""
    tokens = list(_TOKEN.finditer(source))
    texts = [token[0] for token in tokens]
    for at, token in enumerate(tokens):
        if token.lastgroup == "space":
            inside = 0 < at < len(tokens) - 1
            needed = inside and texts[at - 1] not in "([{" and texts[at + 1] not in ")]},"
            texts[at] = " " if needed else ""
    return "".join(texts)


def parse(source: str) -> Node:
    parser = _Parser(source)
    tree = parser.expression()
    parser.expect("")
    _check_depth(tree, 1)
    return tree


def _check_depth(node: Node, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Mistake(f"nested more than {MAX_DEPTH} deep; split it into several rules")
    for part in node.parts:
        _check_depth(part, depth + 1)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = [token for token in _TOKEN.finditer(source) if token.lastgroup != "space"]
        self.at = 0
        self.depth = 0

    def peek(self) -> str:
        return self.tokens[self.at][0] if self.at < len(self.tokens) else ""

    def next_is(self, group: str) -> bool:
        return self.at < len(self.tokens) and self.tokens[self.at].lastgroup == group

    def take(self) -> str:
        text = self.peek()
        self.at += 1
        return text

    def accept(self, text: str) -> bool:
        found = self.peek() == text
        self.at += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.surprise(repr(text) if text else "an operator such as && or ||")

    def surprise(self, wanted: str) -> Mistake:
        text = self.peek()[:1] if self.next_is("stray") else self.peek()
        if not text:
            return Mistake(f"syntax error: the expression ends where {wanted} should follow")
        before = self.source[: self.tokens[self.at].start()][-30:]
        name = "" if text.isascii() or len(text) > 1 else f" ({unicodedata.name(text, '?')})"
        hint = _STRAY_HINTS.get(text, f"expected {wanted}")
        return Mistake(f"syntax error at {text[:30]!r}{name} after {before!r}; {hint}")

    def expression(self) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Mistake(f"nested more than {MAX_DEPTH} deep; split it into several rules")
        node = self.operation(0)
        if self.accept("?"):
            then = self.operation(0)
            self.expect(":")
            node = Node("choice", "?", (node, then, self.expression()))
        self.depth -= 1
        return node

    def operation(self, level: int) -> Node:
        if level == len(_PRECEDENCE):
            return self.unary()
        node = self.operation(level + 1)
        while self.peek() in _PRECEDENCE[level]:
            sign = self.take()
            right = self.operation(level + 1)
            if sign in ("&&", "||"):
                node = Node("chain", sign, (*operands(node, sign), *operands(right, sign)))
            else:
                node = Node("binary", sign, (node, right))
        return node

    def unary(self) -> Node:
        signs = []
        while self.peek() in ("!", "-"):
            signs.append(self.take())
        if signs[-1:] == ["-"] and self.peek()[:1].isdigit() and self.peek()[-1] not in "uU":
            node = self.member(Node("literal", signs.pop() + self.take()))
        else:
            node = self.member(self.primary())
        for sign in reversed(signs):
            node = Node("unary", sign, (node,))
        return node

    def member(self, node: Node) -> Node:
        while self.peek() in (".", "["):
            if self.take() == "[":
                node = Node("index", "[", (node, self.expression()))
                self.expect("]")
            elif not self.next_is("name"):
                raise self.surprise("a field's name")
            else:
                name = self.take()
                if self.accept("("):
                    node = Node("method", name, (node, *self.sequence(")")))
                else:
                    node = Node("field", name, (node,))
        return node

    def primary(self) -> Node:
        if self.next_is("literal"):
            return Node("literal", self.take())
        if self.next_is("name"):
            name = self.take()
            if self.accept("("):
                return Node("call", name, self.sequence(")"))
            return Node("name", name)
        if self.accept("["):
            return Node("list", "[", self.sequence("]"))
        if self.accept("{"):
            return Node("map", "{", self.sequence("}"))
        if not self.accept("("):
            raise self.surprise("a value")
        node = self.expression()
        self.expect(")")
        return node

    def sequence(self, closer: str) -> tuple[Node, ...]:
        items = []
        while not self.accept(closer):
            items.append(self.expression())
            if closer == "}":
                self.expect(":")
                items.append(self.expression())
            if not self.accept(","):
                self.expect(closer)
                break
        return tuple(items)


def operands(node: Node, sign: str) -> tuple[Node, ...]:
    """What `&&` or `||` joins in this node; the node itself if it is anything else."""
    return node.parts if node.kind == "chain" and node.text == sign else (node,)

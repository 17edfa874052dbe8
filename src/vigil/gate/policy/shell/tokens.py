"""Shell text as it is written, before any expansion."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

NAME = r"[A-Za-z_][A-Za-z0-9_]*+"

Span = tuple[int, int]


class Source(NamedTuple):
    """A script's text, and where it stands in the text that the agent sent."""

    text: str
    bounds: Span
    verbatim: bool = True
    portable: bool = False  # the shell may not be bash, so bash's own syntax is refused

    def span(self, start: int, end: int) -> Span:
        return (self.bounds[0] + start, self.bounds[0] + end) if self.verbatim else self.bounds

    def inner(self, text: str, span: Span) -> "Source":
        """A script that is written, perhaps with escapes, somewhere in the span."""
        offset = self.bounds[0]
        at = self.text.find(text, span[0] - offset, span[1] - offset) if self.verbatim else -1
        bounds = (offset + at, offset + at + len(text)) if at >= 0 else span
        return Source(text, bounds, at >= 0, self.portable)


class Piece(NamedTuple):
    """A stretch of a word."""

    kind: Literal["text", "variable", "parameter", "number", "arithmetic", "command", "pipe"]
    text: str = ""
    quoted: bool = False
    inner: tuple["Piece", ...] = ()  # what is expanded on the way to this piece's value
    script: "Script | None" = None
    assigns: str = ""  # the variable that `${name:=value}` sets
    evaluates: bool = False  # a value is taken as code, as in `${!name}`


Word = tuple[Piece, ...]


@dataclass
class Redirection:
    descriptor: str
    operator: str
    word: Word  # for a here-document, its body once that has been read


class Assignment(NamedTuple):
    name: str
    word: Word


@dataclass
class Token:
    """A simple command, a keyword, or the head of a loop, a `case` or a function."""

    span: Span
    words: list[Word] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)
    name: str = ""  # of a loop's variable or a function, or the `[[` or `((` of a test
    negated: bool = False
    starts_line: bool = False


@dataclass
class Script:
    """The outline is the script with `c` for each simple command; tokens go by offset in it."""

    source: Source
    outline: str = ""
    tokens: dict[int, Token] = field(default_factory=dict)


def bare(word: Word) -> str:
    """The word's unquoted text, with a NUL for each other piece."""
    return "".join(p.text if p.kind == "text" and not p.quoted else "\0" for p in word)

"""Turns a policy's YAML into plain data, and remembers the line of everything in it.

The data is built from the parser's events, not by a YAML loader, so that `no` and `010` stay text,
a repeated key is refused, aliases cannot multiply, and a long file can be read in steps.
"""

import re
import unicodedata
from collections.abc import Generator
from decimal import Decimal
from typing import Any

import yaml

from vigil.errors import Invalid
from vigil.gate.policy.model import MAX_BYTES

MAX_VALUES = 100_000
MAX_DEPTH = 32

Place = tuple[str | int, ...]
Steps = Generator[None, None, Any]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?([eE][+-]?[0-9]{1,3})?")
_LOOK_ALIKE = re.compile(
    "^[\u2018\u2019\u201c\u201d\u201e]|^[\xa0\u2000-\u200f\u2060\ufeff]"
    "|[\xa0\u2000-\u200f\u2060\ufeff]$"
)
_COMMENT = re.compile(r"(?:^|\s)(?://|/\*)(?:\s|$)")
_STARTS_AS_JSON = re.compile(r'\s*(?:\{\s*"|(?:\{\s*)?/[/*])')
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\])*+"?|'[^']*+'?|#.*|(?<![:\w/*.])(/[/*])""")


def refuse_json_comments(text: str) -> None:
    """YAML would take a `//` comment in JSON for a part of the next key or value."""
    for token in _STRING_OR_COMMENT.finditer(text) if _STARTS_AS_JSON.match(text) else ():
        if token[1]:
            line = text.count("\n", 0, token.start()) + 1
            raise Invalid(
                f"line {line}: JSON has no {token[1]} comments; remove it, or use YAML's #"
            )


class Reader:
    def __init__(self, text: str) -> None:
        self.lines: dict[Place, int] = {}
        self._text = text
        self._events = yaml.parse(text, Loader=yaml.CBaseLoader)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._characters = 0

    def line_of(self, place: Place) -> int:
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)

    def read(self) -> Steps:
        """Returns the data, and pauses after each value."""
        documents: list[Any] = []
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    if documents:
                        raise _refusal(event, "a second YAML document starts here; keep one")
                    documents.append((yield from self._value(event, ())))
        except yaml.MarkedYAMLError as error:
            raise Invalid(self._explain(error)) from None
        except yaml.reader.ReaderError as error:
            line = self._text.encode()[: error.position].count(b"\n") + 1
            raise Invalid(
                f"line {line}: a control character; save the policy as plain UTF-8 text"
            ) from None
        return documents[0] if documents else None

    def _explain(self, error: yaml.MarkedYAMLError) -> str:
        number = error.problem_mark.line if error.problem_mark else 0
        # A key that is not followed by a plain space is noticed only on the next line.
        nearby = "\n".join(self._text.split("\n")[max(0, number - 1) : number + 1])
        hint = "if this is a rule's expression, put it on its own line after `when: >-`"
        if "```" in nearby:
            hint = "remove the Markdown fence"
        elif "\t" in nearby:
            hint = "indent with spaces, not tabs"
        elif odd := re.search("[\xa0\u2018\u2019\u201c\u201d]", nearby):
            hint = f"this line or the one before has a {unicodedata.name(odd[0])}"
        return f"line {number + 1}: not valid YAML: {error.problem}; {hint}"

    def _value(self, event: Any, place: Place) -> Steps:
        yield
        self.lines.setdefault(place, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _refusal(event, "this alias names no finished anchor; quote a leading *")
            value, values, characters = self._anchors[event.anchor]
            self._count(event, values, characters)
            return value
        if event.tag is not None:
            raise _refusal(event, "YAML reads a leading ! as a tag; put the value in quotes")
        if len(place) > MAX_DEPTH:
            raise _refusal(event, f"nested more than {MAX_DEPTH} deep")
        values, characters = self._values, self._characters
        self._count(event, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            if place[:1] == ("lists",) and not event.style:
                _check_unquoted_item(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append((yield from self._value(item, (*place, len(value)))))
        else:
            value = yield from self._mapping(place)
        if event.anchor:
            grown = self._values - values, self._characters - characters
            self._anchors[event.anchor] = (value, *grown)
        return value

    def _mapping(self, place: Place) -> Steps:
        mapping: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise _refusal(key, "a key must be plain text")
            _scalar(key)
            self._count(key, 0, len(key.value))
            inner = (*place, key.value)
            if key.value in mapping:
                first = self.lines[inner]
                raise _refusal(key, f"{key.value[:64]!r} is given twice, first on line {first}")
            self.lines[inner] = key.start_mark.line + 1 if key.start_mark else 1
            mapping[key.value] = yield from self._value(next(self._events), inner)
        return mapping

    def _count(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise _refusal(
                event, f"a policy holds at most {MAX_VALUES:,} values and 1 MiB, aliases expanded"
            )


def _scalar(event: yaml.ScalarEvent) -> Any:
    """Only what JSON would take as a number, a boolean or null is one. All else is text."""
    text = event.value
    if event.style:
        return text
    if odd := _LOOK_ALIKE.search(text):
        name = unicodedata.name(odd[0])
        raise _refusal(event, f"a {name} here would be part of the value; retype it or quote it")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if number := _NUMBER.fullmatch(text):
        return Decimal(text) if any(number.groups()) else int(text)
    return text


def _check_unquoted_item(event: Any) -> None:
    """Refuses the slips that would merge an item with other text, so that it never matches."""
    if _COMMENT.search(event.value):
        raise _refusal(event, "a comment starts with #; if this is none, quote the value")
    if event.start_mark.line != event.end_mark.line:
        raise _refusal(event, "this item runs on into the next line; check commas and indentation")


def _refusal(event: Any, message: str) -> Invalid:
    return Invalid(f"line {event.start_mark.line + 1}: {message}")

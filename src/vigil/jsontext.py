"""Users' JSON, read so that nothing in it changes: numbers stay exact and no key is dropped."""

import json
from codecs import BOM_UTF8
from collections import Counter
from decimal import Decimal, InvalidOperation
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

from vigil.errors import Invalid, NotJson
from vigil.fields import PATTERNS_IN_WORDS

MAX_NESTING = 64

_DENSE_VALUES = 10_000
_VALUE_BYTES = 64

T = TypeVar("T")

encode = msgspec.json.Encoder(decimal_format="number").encode
canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode  # Users' text needs `parse` instead.

_IN, _OUT = b"\x01", b"\xff"  # as signed bytes, 1 and -1
_AS_STEPS = bytes.maketrans(b"[{]}", _IN * 2 + _OUT * 2)
_NOT_MARKS = bytes(byte for byte in range(256) if byte not in b"[{:")
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}')


def parse(text: bytes) -> Any:
    """Non-integers come back as `Decimal`."""
    marks = text.translate(None, _NOT_MARKS)
    colons = marks.count(b":")
    if len(marks) - colons > MAX_NESTING:
        _refuse_deep_nesting(text)
    try:
        value = decode(text.removeprefix(BOM_UTF8))
    except (msgspec.ValidationError, InvalidOperation):
        raise Invalid("a number in the JSON is too large; send it as a string") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotJson(f"not valid JSON in UTF-8: {error}") from None
    # A repeated key takes its colon with it, so the slow search runs only on a mismatch.
    if b"\\u003" in text:
        colons += text.count(b"\\u003a") + text.count(b"\\u003A")
    if encode(value).count(b":") != colons:
        json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    return value


def is_dense(text: bytes) -> bool:
    """True if parsing the text may take more than a few milliseconds."""
    return len(text) > _DENSE_VALUES and _most_values(text) > _DENSE_VALUES


def parsed_size(text: bytes) -> int:
    """Roughly how many bytes of memory the text takes once it is parsed."""
    return len(text) + _VALUE_BYTES * _most_values(text)


def shape(value: Any, kind: type[T], *, from_text: bool = False) -> T:
    """Checks parsed input against a type. `from_text` reads "5" as 5, as queries and forms need."""
    try:
        return msgspec.convert(value, kind, strict=not from_text)
    except msgspec.ValidationError as error:
        message = str(error)[:500].replace("`$.", "`").replace("`$[", "`[")
        for pattern, words in PATTERNS_IN_WORDS.items():
            message = message.replace(f"matching regex {pattern!r}", words)
        raise Invalid(message) from None


def _most_values(text: bytes) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def _refuse_deep_nesting(text: bytes) -> None:
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Dropping each adjacent pair of quotes leaves every bracket on the same side of a string.
    structure = unescaped.translate(_AS_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    steps = b"".join(structure.split(b'"')[::2])
    # Brackets that close and at once reopen do not change the greatest depth, so they can go.
    for width in (32, 16, 8, 4, 2, 1):
        steps = steps.replace(_OUT * width + _IN * width, b"")
    if max(accumulate(memoryview(steps).cast("b")), default=0) > MAX_NESTING:
        raise Invalid(f"the JSON is nested more than {MAX_NESTING} deep; flatten it")


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    if len(pairs) > 1 and len(dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Invalid(f"the key {key[:100]!r} appears twice in one JSON object; send it once")

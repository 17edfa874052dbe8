"""Reads JSON-RPC messages without changing them, and writes the few that the proxy sends itself."""

import json
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import pairwise
from math import isfinite
from typing import Any

from vigil.client.calls import parse_object
from vigil.errors import Invalid

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INTERNAL_ERROR = -32603

Message = dict[str, Any]
Id = int | str

_FIELDS = ("jsonrpc", "id", "method", "params", "result", "error")
_STRING_OR_MARK = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[][{},]')


def read_strictly(line: bytes) -> Message:
    """A client's message, unless a server could take the same bytes for another."""
    if b"\r" in line.strip():
        raise Invalid("the message holds a carriage return, where some servers end a line")
    try:
        text = line.decode()
    except UnicodeDecodeError as error:
        raise Invalid(f"the message is not UTF-8 ({error})") from None
    message = parse_object(text, "the message", parse_float=_exact, parse_constant=_exact)
    refuse_other_spellings(message, _FIELDS)
    method = message.get("method", "")
    if message.get("jsonrpc") != "2.0":
        raise Invalid('the message lacks "jsonrpc": "2.0"')
    if not isinstance(method, str) or not method.isprintable():
        raise Invalid("the message's method is not a plain string")
    if not (method or "result" in message or "error" in message):
        raise Invalid("the message has no method, result or error")
    if method and "id" in message and id_in(message) is None:
        raise Invalid("a request's id must be a string or an integer")
    if not isinstance(message.get("params"), dict | None):
        raise Invalid("the message's params: not a JSON object")
    return message


def refuse_other_spellings(fields: Message, known: Collection[str]) -> None:
    """Go's JSON library, among others, takes `Method` for `method`."""
    for name in fields:
        if name not in known and name.casefold() in known:
            raise Invalid(f"the field {name!r} must be spelt {name.casefold()!r}")


def _exact(number: str) -> Decimal:
    if not isfinite(float(number)):
        raise ValueError(f"{number[:30]} is not a finite number")
    return Decimal(number)


def read_leniently(line: bytes) -> Message | None:
    """Enough of a message to see what it asks or answers, however deep or odd the rest is."""
    try:
        try:
            message = _loads(line)
        except RecursionError:
            message = _loads(_cut_below(4, line))
    except ValueError:
        return None
    return message if isinstance(message, dict) else {}


def _loads(line: bytes) -> Any:
    return json.loads(line.decode(errors="replace"), strict=False, parse_int=_integer)


def _integer(digits: str) -> int | None:
    return int(digits) if len(digits) < 1000 else None  # Python refuses to read a very long one


def _marks(text: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each bracket and comma outside a string, with its place and the depth of its container."""
    depth = 0
    for found in _STRING_OR_MARK.finditer(text):
        mark = found[0]
        depth += mark in (b"[", b"{")
        if not mark.startswith(b'"'):
            yield mark, found.start(), depth
        depth -= mark in (b"]", b"}")


def _cut_below(deepest: int, text: bytes) -> bytes:
    kept, start = [], 0
    for mark, place, depth in _marks(text):
        if depth == deepest + 1 and mark in b"[{":
            kept.append(text[start:place])
        elif depth == deepest + 1 and mark in b"]}":
            start = place + 1
    return b"null".join([*kept, text[start:]] if start else kept)


def batch_members(line: bytes) -> list[bytes] | None:
    """The bytes of each message in a batch, or None if the line is not a batch."""
    if not line.lstrip().startswith(b"[") or read_leniently(line) is None:
        return None
    cuts = [place for _, place, depth in _marks(line) if depth == 1]
    members = [line[start + 1 : end].strip() for start, end in pairwise(cuts)]
    return members if all(members) else None


def id_in(fields: object, name: str = "id") -> Id | None:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if type(value) in (int, str) else None


def error(request_id: Id | None, code: int, text: str) -> bytes:
    return _answer(request_id, error={"code": code, "message": text})


def failed_call(request_id: Id, text: str) -> bytes:
    content = [{"type": "text", "text": text}]
    return _answer(
        request_id, result={"content": content, "isError": True, "resultType": "complete"}
    )


def _answer(request_id: Id | None, **outcome: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": request_id, **outcome}).encode() + b"\n"

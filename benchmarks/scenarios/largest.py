"""Inputs as large as the API's limits allow, in the shapes that cost most to handle."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from benchmarks.scenarios import gate

BODY_BYTES = 2 * 1024 * 1024
MARGIN = 512  # For the fields around the large part.

Maker = Callable[[int], dict[str, Any]]


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def fit(make: Maker, limit: int = BODY_BYTES) -> dict[str, Any]:
    """`make(n)` for about the largest n whose JSON stays within the limit."""
    room = limit - MARGIN
    count = max(1, room * 100 // _size(make(100)))
    while (size := _size(value := make(count))) > room and count > 1:
        count = max(1, min(count - 1, count * room // size))
    return value


def padded(data: Mapping[str, object], events: int) -> dict[str, object]:
    """An event's data, with text added so that this many events fill a body."""
    spare = BODY_BYTES // events - _size(data) - (64 if events > 100 else 2 * MARGIN)
    return {**data, "padding": "x" * spare}


def crowded(data: Mapping[str, object], events: int) -> dict[str, object]:
    """The same, with as many values as will fit."""
    return {**data, "padding": [0] * ((BODY_BYTES // events - _size(data) - 2 * MARGIN) // 2)}


def _nested(depth: int) -> object:
    return functools.reduce(lambda inner, _: {"a": inner}, range(depth), dict[str, Any]())


ARGUMENTS: dict[str, Maker] = {
    "one string": lambda n: {"text": "lorem ipsum " * n},
    "escapes and non-ASCII": lambda n: {"text": '"é\n😀\x01' * n},
    "small integers": lambda n: {"items": [7] * n},
    "floats": lambda n: {"items": [(number % 97) / 8 for number in range(n)]},
    "empty objects": lambda n: {"items": [{}] * n},
    "keys out of order": lambda n: {f"{number * 7919 % 1_000_003:06x}": 0 for number in range(n)},
    "nested 60 deep": lambda n: {"items": [_nested(60)] * n},
}

COSTLY_RULES: dict[str, tuple[str, Maker]] = {
    "filter": (
        'tool == "work" && size(args.items.filter(x, x >= 0)) < 0',
        lambda n: {"items": [7] * n},
    ),
    "nested loops": (
        'tool == "work" && args.items.exists(x, args.items.exists(y, x + y < 0))',
        lambda n: {"items": [7] * n},
    ),
    "a function for each item": (
        'tool == "work" && args.items.exists(x, normpath(x) == "/etc")',
        lambda n: {"items": ["a/../b"] * n},
    ),
    "regular expression": (
        'tool == "work" && args.text.matches("[01]*1[01]{20}x")',
        lambda n: {"text": "".join(f"{k * 40503 % 65536:016b}" for k in range(n))},
    ),
}

POLICIES: dict[str, Maker] = {
    "many rules": lambda n: gate.policy([f"team{number:04}" for number in range(n)]),
    "a long list": lambda n: {
        "lists": {"payees": [f"supplier-{number:06}" for number in range(n)]},
        "rules": [
            {"id": "known", "when": "has(args.to) && args.to in lists.payees", "then": "pass"}
        ],
    },
}

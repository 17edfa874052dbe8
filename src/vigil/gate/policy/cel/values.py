"""Compares values for rules, and raises where the answer of standard CEL could mislead."""

from decimal import Decimal
from typing import Any

from vigil.gate.policy.cel.lookalikes import plain_value
from vigil.gate.policy.tool_names import canonical_tool

_KINDS: dict[type, type] = {float: int}  # 1 == 1.0 in CEL, but true is not a number.
_NULL = type(None)


class Unjudgeable(Exception):
    """The rule fails on this value."""


def exact_number(number: int | Decimal) -> int | float:
    """The number as CEL holds it, provided that no other number would be held the same."""
    if isinstance(number, int):
        if -(2**63) <= number < 2**64:
            return number
    elif Decimal(repr(double := float(number))) == number:
        return double
    raise Unjudgeable


def kind_of(value: object) -> type:
    return _KINDS.get(type(value), type(value))


def equal(left: Any, right: Any) -> bool:
    """CEL's ==, but "1000" == 1000 fails: the tool may well take one for the other."""
    kind = type(left)
    if kind is not type(right):
        if left is None or right is None:
            return False
        if kind_of(left) is not kind_of(right):
            raise Unjudgeable
    elif kind is list:
        return len(left) == len(right) and all(map(equal, left, right))
    elif kind is dict:
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    return bool(left == right)


class Members:
    """A list made ready for `in`, which fails on a value unlike all of the list's."""

    def __init__(self, items: Any) -> None:
        self.by_kind: dict[type, Any] = {}
        for item in _collection(items):
            if type(item) in (list, dict):
                self.by_kind.setdefault(type(item), []).append(item)
            else:
                self.by_kind.setdefault(kind_of(item), set()).add(item)

    def include(self, value: object) -> bool:
        alike = self.by_kind.get(kind_of(value))
        if alike is None:
            if value is not None and self.by_kind.keys() - {_NULL}:
                raise Unjudgeable
            return False
        if type(alike) is list:
            return any(equal(value, item) for item in alike)
        return value in alike


def _collection(value: object) -> list[Any] | dict[Any, Any]:
    if not isinstance(value, list | dict):
        raise Unjudgeable
    return value


class Listed:
    """Values that a policy names, made ready for `in` and `==`. A look-alike of one fails."""

    def __init__(self, items: Any, are_tools: bool) -> None:
        self._are_tools = are_tools
        self._members = Members([self._spelled(item) for item in _collection(items)])
        self._plain_forms = {self._plain_form(item) for item in items} - {""}

    def include(self, value: object) -> bool:
        if self._members.include(self._spelled(value)):
            return True
        if self._plain_form(value) in self._plain_forms:
            raise Unjudgeable
        return False

    def _spelled(self, value: Any) -> Any:
        return canonical_tool(value) if self._are_tools and type(value) is str else value

    def _plain_form(self, value: object) -> str:
        if isinstance(value, dict):
            value = sorted(list(map(self._plain_form, pair)) for pair in value.items())
        if isinstance(value, list):
            return "[" + "\0".join(map(self._plain_form, value)) + "]"
        return self._spelled(plain_value(value)) if isinstance(value, str | int | float) else ""


def loop_items(container: object) -> list[Any]:
    """What a macro visits. Keys are sorted: the library's order changes from run to run."""
    items = _collection(container)
    return sorted(items) if isinstance(items, dict) else items

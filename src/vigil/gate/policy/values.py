"""Values as rules see them. Where CEL would answer wrongly without a word, these raise."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from vigil.gate.policy.lookalikes import plain_value
from vigil.gate.policy.tool_names import canonical_tool

_KINDS: dict[type, type] = {float: int}  # 1 == 1.0 in CEL, but true is no number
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

    def __init__(self, items: Iterable[Any]) -> None:
        self.by_kind: dict[type, Any] = {}
        for item in items:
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


def contained(value: object, container: object) -> bool:
    if not isinstance(container, list | dict):
        raise Unjudgeable
    return Members(container).include(value)


class Listed:
    """Values that a policy names, made ready for `in` and `==`. A look-alike of one fails."""

    def __init__(self, items: object, are_tools: bool) -> None:
        if not isinstance(items, list | dict):
            raise Unjudgeable
        self._are_tools = are_tools
        self._members = Members(map(self._spelled, items))
        self._looks = {self._look(item) for item in items} - {""}

    def include(self, value: object) -> bool:
        if self._members.include(self._spelled(value)):
            return True
        if self._look(value) in self._looks:
            raise Unjudgeable
        return False

    def _spelled(self, value: Any) -> Any:
        return canonical_tool(value) if self._are_tools and type(value) is str else value

    def _look(self, value: object) -> str:
        if isinstance(value, dict):
            value = sorted([self._look(key), self._look(item)] for key, item in value.items())
        if isinstance(value, list):
            return "[" + "\0".join(map(self._look, value)) + "]"
        return self._spelled(plain_value(value)) if isinstance(value, str | int | float) else ""


def loop_items(container: object) -> list[Any]:
    """What a macro visits. Keys are sorted: the library's order changes from run to run."""
    if isinstance(container, dict):
        return sorted(container)
    if isinstance(container, list):
        return container
    raise Unjudgeable

"""Checks the kinds of field that the parts of a policy share."""

from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec import Struct

from vigil.errors import Invalid
from vigil.gate.policy.cel.syntax import tidy
from vigil.gate.policy.cel.translate import unknown
from vigil.gate.policy.document.shapes import JSON
from vigil.gate.policy.model import Mistake
from vigil.times import format_duration, parse_duration

T = TypeVar("T")

MAX_EXPRESSION = 4096


def given_fields(data: object, shape: type[Struct], *place: str | int) -> dict[str, Any]:
    names = shape.__struct_fields__
    if not isinstance(data, dict):
        raise Mistake(f"expected a mapping with the fields {', '.join(names)}", *place)
    for name in data:
        if name not in names:
            raise Mistake(unknown("field", name, names), *place, name)
    given = {name: value for name, value in data.items() if value is not None}
    required = names[: len(names) - len(shape.__struct_defaults__)] if place else ()
    for name in required:
        if name not in given:
            raise Mistake(f"{name} is missing", *place)
    return given


def entries(fields: dict[str, Any], name: str, most: int) -> list[Any]:
    listed = fields.get(name, [])
    if not isinstance(listed, list) or len(listed) > most:
        raise Mistake(f"{name} must be a list of at most {most:,}, each starting with `- `", name)
    return listed


def one_of(choices: Sequence[T], value: object, *place: str | int) -> T:
    for choice in choices:
        if value == choice:
            return choice
    raise Mistake(f"{place[-1]} must be one of {', '.join(map(str, choices))}", *place)


def duration(value: object, *place: str | int) -> str:
    try:
        return format_duration(parse_duration(str(value), str(place[-1])))
    except Invalid as error:
        raise Mistake(str(error), *place) from None


def expression(value: object, *place: str | int) -> str:
    name = place[-1]
    if isinstance(value, list | dict):
        raise Mistake(f"{name} must be text; put the expression in quotes", *place)
    text = value if isinstance(value, str) else JSON.encode(value).decode()
    if len(text) > 4 * MAX_EXPRESSION or len(text := tidy(text)) > MAX_EXPRESSION:
        message = f"{name} is longer than {MAX_EXPRESSION:,} characters; move its values into lists"
        raise Mistake(message, *place)
    return text

"""Conversions that the CEL library gets wrong: it reads half of a text, rounds, or wraps around."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from vigil.gate.policy.cel.values import Unjudgeable, exact_number
from vigil.times import to_instant

_DIGITS = r"(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})"
_NUMBER = re.compile(rf"[+-]?{_DIGITS}(?:[eE][+-]?[0-9]{{1,4}})?")
_MICROSECONDS: dict[str, Fraction | int] = {"ns": Fraction(1, 1000), "us": 1, "ms": 1000}
_MICROSECONDS |= {"s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6}
_DURATION_PART = re.compile(rf"({_DIGITS})(ns|us|ms|s|m|h)")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_DURATION_PART.pattern}){{1,16}})")
_LONGEST = timedelta(microseconds=2**63 // 1000)  # CEL counts nanoseconds in 64 bits.
_TIMESTAMP = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6}0{0,3})?(?:Z|[+-]\d\d:[0-5]\d)",
    re.ASCII | re.IGNORECASE,
)


def double(value: Any) -> float:
    if type(value) is str and _NUMBER.fullmatch(value):
        return exact_number(Decimal(value))
    if type(value) in (int, float):
        return float(value)
    raise Unjudgeable


def duration(value: Any) -> timedelta:
    if type(value) is timedelta:
        return value
    if not _DURATION.fullmatch(value):
        raise Unjudgeable
    parts = _DURATION_PART.findall(value)
    length = sum(Fraction(count) * _MICROSECONDS[unit] for count, unit in parts)
    if length != int(length):  # Python's times stop at microseconds.
        raise Unjudgeable
    result: timedelta = in_range(timedelta(microseconds=int(length)))
    return -result if value[0] == "-" else result


def timestamp(value: Any) -> datetime:
    """The time in UTC, so that a caller cannot choose the hour or the day with an offset."""
    if type(value) is datetime:
        return value
    if not _TIMESTAMP.fullmatch(value):
        raise Unjudgeable
    return datetime.fromisoformat(value.upper()).astimezone(UTC)


def instant(text: str) -> int:
    """A timestamp's text in milliseconds. Raises ValueError."""
    try:
        return to_instant(timestamp(text))
    except (Unjudgeable, OverflowError):
        raise ValueError from None


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)


def printable(value: Any) -> Any:
    """The text of bytes, a timestamp or a duration. The library prints the other types."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, datetime):
        text = value.replace(tzinfo=None).isoformat(timespec="microseconds")
        return text.rstrip("0").rstrip(".") + "Z"
    if isinstance(value, timedelta):
        return f"{Decimal(value // timedelta(microseconds=1)) / 10**6:f}s"
    return value


def in_range(value: Any) -> Any:
    if isinstance(value, timedelta) and abs(value) > _LONGEST:
        raise Unjudgeable
    return value


def negatable(value: object) -> bool:
    """The library would negate a boolean, and would give the smallest integer back unchanged."""
    return type(value) is not bool and (type(value), value) != (int, -(2**63))

"""Instants and durations. Inside VIGIL both are whole milliseconds."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from vigil.errors import Invalid

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[dhms]) ?")
_LONGEST = 3650 * DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock:
    """The system's time, which a test can move by changing `offset`."""

    def __init__(self) -> None:
        self.offset = 0

    def now(self) -> int:
        return time.time_ns() // 1_000_000 + self.offset


def parse_duration(text: str, field: str) -> int:
    if len(text) <= 64 and not _PART.sub("", text.strip()):
        total = round(sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(text)))
        if 0 < total <= _LONGEST:
            return total
    raise Invalid(
        f"{field}: {text[:64]!r} is not a duration from 1ms to 3650d; "
        "write it like 30s, 5m, 1h30m or 7d"
    )


def parse_time(text: str) -> int | None:
    """Returns None unless the text is a time with its zone."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        return None
    return to_instant(moment) if moment.tzinfo else None


def parse_deadline(text: str, field: str, now: int) -> int:
    """The text is a time in the future, or how long it is until then."""
    deadline = parse_time(text)
    if deadline is None:
        with suppress(Invalid):
            deadline = now + parse_duration(text, field)
    if deadline is None or not now < deadline <= now + _LONGEST:
        raise Invalid(
            f"{field}: give a duration like 90d, or a time with its zone, at most 3650d ahead; "
            f"the time is now {format_time(now)}"
        )
    return deadline


def format_duration(duration: int) -> str:
    parts = []
    for unit, length in _UNITS.items():
        count, duration = divmod(duration, length)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


@lru_cache(maxsize=256)  # all that one commit records shares an instant
def format_time(instant: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=instant)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def format_optional_time(instant: int | None) -> str | None:
    return None if instant is None else format_time(instant)


def to_instant(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)

"""The parts of a timestamp, such as its hour, in any time zone. The library knows only UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, partial

from vigil.gate.policy.cel.values import Unjudgeable

_OFFSET = re.compile(r"([+-]?)([01]?[0-9]|2[0-3]):([0-5][0-9])")
# The capital letter keeps out `localtime`, which differs from one machine to the next.
_ZONE_NAME = re.compile(r"[A-Z][\w+-]{0,19}(?:/[A-Z][\w+-]{0,19}){0,2}", re.ASCII)

# CEL counts from 0, apart from getDate, and its week starts on Sunday.
_OF_A_TIMESTAMP: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda time: time.year,
    "getMonth": lambda time: time.month - 1,
    "getDate": lambda time: time.day,
    "getDayOfMonth": lambda time: time.day - 1,
    "getDayOfYear": lambda time: time.timetuple().tm_yday - 1,
    "getDayOfWeek": lambda time: time.isoweekday() % 7,
    "getHours": lambda time: time.hour,
    "getMinutes": lambda time: time.minute,
    "getSeconds": lambda time: time.second,
    "getMilliseconds": lambda time: time.microsecond // 1000,
}
_OF_A_DURATION = {
    "getHours": timedelta(hours=1),
    "getMinutes": timedelta(minutes=1),
    "getSeconds": timedelta(seconds=1),
    "getMilliseconds": timedelta(milliseconds=1),
}


@lru_cache(maxsize=64)
def time_zone(name: object) -> tzinfo:
    from zoneinfo import ZoneInfo

    if not isinstance(name, str):
        raise Unjudgeable
    if name == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        length = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-length if offset[1] == "-" else length)
    if not _ZONE_NAME.fullmatch(name):
        raise Unjudgeable
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise Unjudgeable from None


def _part(getter: str, value: object, *zone: object) -> int:
    if isinstance(value, datetime):
        return _OF_A_TIMESTAMP[getter](value.astimezone(time_zone(*zone) if zone else UTC))
    if not isinstance(value, timedelta) or zone or getter not in _OF_A_DURATION:
        raise Unjudgeable
    # CEL's definition leaves out a duration's whole seconds, and its libraries count them.
    if getter == "getMilliseconds" and abs(value) >= timedelta(seconds=1):
        raise Unjudgeable
    whole = abs(value) // _OF_A_DURATION[getter]
    return -whole if value < timedelta(0) else whole


GETTERS: dict[str, Callable[..., int]] = {name: partial(_part, name) for name in _OF_A_TIMESTAMP}

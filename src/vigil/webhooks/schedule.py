"""When a failed delivery is tried again: exactly, without jitter, counted from the failure."""

from collections.abc import Sequence

from vigil.times import parse_duration

DEFAULT_SCHEDULE = "1m,5m,30m,2h,12h"


def parse_schedule(text: str) -> tuple[int, ...]:
    return tuple(parse_duration(part, "--retry-schedule") for part in text.split(","))


def next_attempt_at(schedule: Sequence[int], failures: int, failed_at: int) -> int | None:
    """`failures` counts this one. None means that the delivery is dead."""
    return failed_at + schedule[failures - 1] if failures <= len(schedule) else None

"""A delivery's life: its id, its states, and when it is tried again."""

import os
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from vigil.times import parse_duration

DeliveryStatus = Literal["pending", "delivered", "dead", "cancelled"]

STATUSES: tuple[DeliveryStatus, ...] = get_args(DeliveryStatus)
DEFAULT_SCHEDULE = "1m,5m,30m,2h,12h"


def delivery_ids(now: int) -> Iterator[str]:
    """Yields version 7 UUIDs that end in a counter, so that their indexes grow at one end."""
    while True:
        time, chance = f"{now:012x}", os.urandom(7).hex()
        stem = f"{time[:8]}-{time[8:]}-7{chance[:3]}-8{chance[3:6]}-{chance[6:]}"
        for count in range(16**4):
            yield f"{stem}{count:04x}"


def parse_schedule(text: str) -> tuple[int, ...]:
    return tuple(parse_duration(part, "--retry-schedule") for part in text.split(","))


def next_attempt_at(schedule: Sequence[int], failures: int, failed_at: int) -> int | None:
    """`failures` counts this one. None means that the delivery is dead."""
    return failed_at + schedule[failures - 1] if failures <= len(schedule) else None

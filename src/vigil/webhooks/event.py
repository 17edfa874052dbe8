"""An event as it travels. Its data is encoded once, whatever the number of deliveries."""

import os
from collections.abc import Iterator

from msgspec import Struct


class Event(Struct, frozen=True, gc=False):
    id: int
    name: str
    created_at: int
    data: bytes


def delivery_ids(now: int) -> Iterator[str]:
    """Version 7 UUIDs that end in a counter, so that their indexes grow at one end."""
    while True:
        time, chance = f"{now:012x}", os.urandom(7).hex()
        stem = f"{time[:8]}-{time[8:]}-7{chance[:3]}-8{chance[3:6]}-{chance[6:]}"
        for count in range(16**4):
            yield f"{stem}{count:04x}"

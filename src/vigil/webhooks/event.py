"""An event as it travels. Its data is encoded once, whatever the number of deliveries."""

import os

from msgspec import Struct


class Event(Struct, frozen=True, gc=False):
    id: int
    name: str
    created_at: int
    data: bytes


def new_delivery_id(now: int) -> str:
    """A version 7 UUID: ordered by time, so that its index grows at one end."""
    time, chance = f"{now:012x}", os.urandom(9).hex()
    return f"{time[:8]}-{time[8:]}-7{chance[:3]}-8{chance[3:6]}-{chance[6:]}"

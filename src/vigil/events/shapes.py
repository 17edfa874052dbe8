"""An event as it travels. Its data is encoded once, whatever the number of deliveries."""

from msgspec import Struct


class Event(Struct, frozen=True, gc=False):
    id: int
    name: str
    created_at: int
    data: bytes

"""An attempt is one request to a receiver, with what came of it."""

from msgspec import Struct

LONGEST_PAUSE = 60


class Attempt(Struct, gc=False):
    started: float  # on the monotonic clock
    ended: float
    status_code: int | None
    error: str | None  # None if delivered
    reply: bytes = b""
    pause: float = 0  # seconds for which the receiver asked to be left alone
    fault: Exception | None = None  # VIGIL's own, for the log

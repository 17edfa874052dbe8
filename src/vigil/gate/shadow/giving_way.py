"""Keeps shadow policies to a tenth of the time while the server is busy.

A low priority is not enough: where processors are short, it still adds a third to the gate's p99.
"""

from asyncio import Lock, sleep
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic, thread_time

_BUSY = 0.5  # The event loop is working for this part of the time.
_REST_FACTOR = 9
_LONGEST_REST_SECONDS = 20
_LOOK_SECONDS = 0.25


class GivingWay:
    def __init__(self) -> None:
        self._one_at_a_time = Lock()
        self._rest_until = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Turns begin in order. After one that met a busy server, the next waits for a lull."""
        async with self._one_at_a_time:
            while monotonic() < self._rest_until:
                since = monotonic(), thread_time()
                await sleep(_LOOK_SECONDS)
                if not _was_busy(*since):
                    self._rest_until = 0
            began, worked = monotonic(), thread_time()
            yield
            if _was_busy(began, worked):
                rest = min((monotonic() - began) * _REST_FACTOR, _LONGEST_REST_SECONDS)
                self._rest_until = monotonic() + rest


def _was_busy(began: float, worked: float) -> bool:
    return thread_time() - worked > (monotonic() - began) * _BUSY

"""Limits that both the server and the gate put on one caller."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import monotonic, thread_time
from typing import ParamSpec, TypeVar

from vigil.errors import TooManyRequests
from vigil.times import MINUTE, SECOND, Clock

P = ParamSpec("P")
T = TypeVar("T")

MOST_QUEUED_JOBS = 16
TURN_SECONDS = 15

_FREE_SECONDS = 0.001
_REST_FACTOR = 9


class TokenBucket:
    """Starts full and refills steadily. The last amount that is spent may overdraw it."""

    def __init__(self, capacity: int, per_minute: int, clock: Clock) -> None:
        self.per_minute = per_minute
        self._capacity = capacity
        self._clock = clock
        self._left = float(capacity)
        self._at = clock.now()

    def spend(self, amount: int) -> int:
        """Returns 0. If the bucket is empty, it spends nothing and returns the seconds to wait."""
        now = self._clock.now()
        earned = max(0, now - self._at) * self.per_minute / MINUTE
        self._left, self._at = min(self._capacity, self._left + earned), now
        if self._left < 1:
            return math.ceil((amount - self._left) / self.per_minute * MINUTE / SECOND)
        self._left -= amount
        return 0

    def refund(self, amount: int) -> None:
        self._left += amount


class ProcessorShare:
    """Keeps one caller's costly requests from taking the event loop or every worker process."""

    def __init__(self) -> None:
        self._resume_at = 0.0
        self._resting = asyncio.Lock()
        self._worker_turn = asyncio.Lock()
        self._queued_jobs = 0

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work` on the event loop. After a slow one, the caller's next must wait a while."""
        if self._resting.locked() or self._resume_at > monotonic():
            async with self._resting:
                await asyncio.sleep(self._resume_at - monotonic())
        began = thread_time()
        try:
            return work(*args, **kwargs)
        finally:
            if (excess := thread_time() - began - _FREE_SECONDS) > 0:
                self._resume_at = monotonic() + excess * _REST_FACTOR

    def check_queue(self) -> None:
        if self._queued_jobs >= MOST_QUEUED_JOBS:
            raise _too_costly()

    @asynccontextmanager
    async def worker_turn(self) -> AsyncIterator[None]:
        """The caller has one job at a time in a worker, so that other callers find one free."""
        self.check_queue()
        self._queued_jobs += 1
        try:
            try:
                async with asyncio.timeout(TURN_SECONDS):
                    await self._worker_turn.acquire()
            except TimeoutError:
                raise _too_costly() from None
            try:
                yield
            finally:
                self._worker_turn.release()
        finally:
            self._queued_jobs -= 1


def _too_costly() -> TooManyRequests:
    return TooManyRequests("this key has too many costly calls waiting to be judged", "workers")

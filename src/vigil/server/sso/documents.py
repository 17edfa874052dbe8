"""Keeps what the provider publishes, so that no stranger can make VIGIL fetch it at will."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from vigil.times import MINUTE, SECOND, Clock

T = TypeVar("T")

_LIFE = 5 * MINUTE
_FAILURE_LIFE = 2 * SECOND


class Document(Generic[T]):
    """All who ask at once share one fetch, and a failure is remembered for a moment too."""

    def __init__(self, fetch: Callable[[], Coroutine[Any, Any, T]], clock: Clock) -> None:
        self._fetch = fetch
        self._clock = clock
        self._latest: asyncio.Task[T] | None = None
        self._stale_at = 0

    async def get(self, *, anew: bool = False) -> T:
        latest = self._latest
        if latest is None or (latest.done() and (anew or self._stale_at <= self._clock.now())):
            latest = self._latest = asyncio.create_task(self._fetch_and_date())
            # Everyone who waited may have left by the time that it fails.
            latest.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(latest)

    async def _fetch_and_date(self) -> T:
        life = _FAILURE_LIFE
        try:
            value = await self._fetch()
            life = _LIFE
            return value
        finally:
            self._stale_at = self._clock.now() + life

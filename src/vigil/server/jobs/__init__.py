"""Background jobs, in one module for each feature. A job may use any of the `Services`.

Every node runs every job, so a job looks for work with a read and checks again under the org's
lock. A job that fails is logged and tried again later.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial

from vigil.backoff import Backoff
from vigil.db.tx import Tx
from vigil.errors import Unavailable
from vigil.server.services import Services

log = logging.getLogger("vigil.server")

# A step takes the services and a target's ids, if any. It returns true to be run again at once.
Step = Callable[..., Awaitable[object]]
# A target is an org's id, followed by a webhook's id if the job is about one.
Target = tuple[int, ...]
Find = Callable[[Tx], Iterable[Target]]

_FAILED = "a background job failed"


@dataclass(frozen=True)
class Job:
    step: Step
    seconds: float
    find: Find | None

    async def run(self, services: Services) -> None:
        running: dict[Target, asyncio.Task[None]] = {}
        # An org's targets take turns, or a thousand would queue ahead of its admin's next write.
        turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

        async def take_turn(target: Target) -> object:
            async with turns[target[0]]:
                return await self.step(services, *target)

        async def finish(target: Target) -> None:
            await self._finish(services, partial(take_turn, target), target)
            del running[target]

        async def start_each(find: Find) -> None:
            for target in await services.db.read(find):
                if target not in running:
                    running[target] = asyncio.create_task(finish(target))

        look = partial(start_each, self.find) if self.find else partial(self.step, services)
        try:
            while True:
                await self._finish(services, look)
                await asyncio.sleep(self.seconds)
        finally:
            for task in running.values():
                task.cancel()

    async def _finish(self, services: Services, step: Step, target: Target = ()) -> None:
        backoff = Backoff()
        while True:
            try:
                if not await step():
                    return
                backoff.note_success()
            except Unavailable as fault:
                # Every job meets the same outage, so they share a line. The next look retries.
                services.outage_log.write(logging.WARNING, _FAILED, {"cause": fault.cause})
                return
            except Exception:
                backoff.note_failure()
                ids = dict(zip(("org_id", "webhook_id"), target, strict=False))
                fields = {"job": self.step.__name__, **ids, "retry_seconds": backoff.seconds}
                log.exception(_FAILED, extra={"fields": fields})
                await asyncio.sleep(backoff.seconds)


def job(*, every: float, for_each: Find | None = None) -> Callable[[Step], Job]:
    """The targets that `for_each` finds run side by side, so that one org holds up no other."""
    return lambda step: Job(step, every, for_each)

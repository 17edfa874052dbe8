"""Background work, one module a feature. Every node runs all of it, so a chore looks with a read
and checks again under the org's lock. A chore that fails is logged and tried again later."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial

from vigil.db.tx import Tx
from vigil.errors import Unavailable
from vigil.repeats import RepeatLog
from vigil.server.services import Services
from vigil.webhooks.backoff import Backoff

log = logging.getLogger("vigil.server")

# Takes the services, then a job's ids if it has any. Returns true to be run again at once.
Step = Callable[..., Awaitable[object]]
# An org's id, followed by a webhook's where the job is for one.
Job = tuple[int, ...]
Find = Callable[[Tx], Iterable[Job]]

_FAILED = "a background job failed"


class _Outages(RepeatLog):
    def __init__(self) -> None:
        super().__init__(log)


@dataclass(frozen=True)
class Chore:
    step: Step
    seconds: float
    find: Find | None

    async def run(self, services: Services) -> None:
        running: dict[Job, asyncio.Task[None]] = {}
        # An org's jobs take turns, or a thousand would queue ahead of its admin's next write.
        turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

        async def take_turn(job: Job) -> object:
            async with turns[job[0]]:
                return await self.step(services, *job)

        async def finish(job: Job) -> None:
            await self._finish(services, partial(take_turn, job), job)
            del running[job]

        async def start_jobs(find: Find) -> None:
            for job in await services.db.read(find):
                if job not in running:
                    running[job] = asyncio.create_task(finish(job))

        look = partial(start_jobs, self.find) if self.find else partial(self.step, services)
        try:
            while True:
                await self._finish(services, look)
                await asyncio.sleep(self.seconds)
        finally:
            for task in running.values():
                task.cancel()

    async def _finish(self, services: Services, step: Step, job: Job = ()) -> None:
        backoff = Backoff()
        while True:
            try:
                if not await step():
                    return
                backoff.note_success()
            except Unavailable as fault:
                # Every job meets the same outage, so they share a line. The next look retries.
                services.extras[_Outages].write(logging.WARNING, _FAILED, {"cause": fault.cause})
                return
            except Exception:
                backoff.note_failure()
                ids = dict(zip(("org_id", "webhook_id"), job, strict=False))
                fields = {"job": self.step.__name__, **ids, "retry_seconds": backoff.seconds}
                log.exception(_FAILED, extra={"fields": fields})
                await asyncio.sleep(backoff.seconds)


def chore(*, every: float, for_each: Find | None = None) -> Callable[[Step], Chore]:
    """The jobs that `for_each` finds run side by side, so that one org holds up no other."""
    return lambda step: Chore(step, every, for_each)

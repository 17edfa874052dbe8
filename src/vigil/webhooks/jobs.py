"""Runs background jobs side by side, so that one that fails or waits holds up no other."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from typing import NoReturn

from vigil.errors import Unavailable
from vigil.webhooks.backoff import Backoff

log = logging.getLogger("vigil.webhooks")

# An org's id, followed by a webhook's where the job is for one.
Job = tuple[int, ...]


async def run_jobs(
    name: str,
    every: float,
    find: Callable[[], Awaitable[Iterable[Job]]],
    step: Callable[..., Awaitable[object]],
) -> NoReturn:
    """Looks for jobs `every` so many seconds, and repeats `step(*job)` while it returns true."""
    running: dict[Job, asyncio.Task[None]] = {}
    # An org's jobs take turns, or a thousand of them would queue ahead of its admin's next write.
    turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def finish(job: Job) -> None:
        backoff = Backoff()
        while True:
            try:
                async with turns[job[0]]:
                    if not await step(*job):
                        return
                backoff.note_success()
            except Unavailable:
                return  # the next look finds it again
            except Exception:
                backoff.note_failure()
                fields = dict(zip(("org_id", "webhook_id"), job, strict=False))
                log.exception("%s failed", name, extra={"fields": fields})
                await asyncio.sleep(backoff.seconds)

    try:
        while True:
            running = {job: task for job, task in running.items() if not task.done()}
            for job in await find():
                if job not in running:
                    running[job] = asyncio.create_task(finish(job))
            await asyncio.sleep(every)
    finally:
        for task in running.values():
            task.cancel()

"""Batches published flat out, with nothing but the server to keep the backlog from growing."""

import asyncio
import time
from collections.abc import AsyncIterator

from benchmarks.harness.events import Numbered
from benchmarks.harness.load import flat_out
from benchmarks.scenarios.base import Figure, Plan
from benchmarks.scenarios.delivery import flow
from benchmarks.systems.own import Vigil

BATCHES = "Events/s delivered, steady batches"
BATCH_SIZE = 100
PUBLISHERS = 8
SAMPLES = 40


async def batches(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    seconds = 2 * plan.seconds  # A backlog takes time to show whether it levels off.
    times: list[float] = []
    backlogs: list[int] = []
    async with flow(vigil, plan) as events:
        events.request = Numbered(bytes(vigil.batch(BATCH_SIZE)))
        began = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            group.create_task(flat_out(events.pool[:PUBLISHERS], seconds, events.publish))
            for sample in range(1, SAMPLES + 1):
                await asyncio.sleep(began + seconds * sample / SAMPLES - time.perf_counter())
                times.append(time.perf_counter() - began)
                backlogs.append(events.backlog)
            delivered = len(events.receiver.arrivals)
        await events.drain()
    yield Figure(BATCHES, delivered / times[-1], detail={"repeats": events.receiver.repeats})
    series = {"seconds": [round(moment, 2) for moment in times], "backlog": backlogs}
    yield Figure("Largest backlog, steady batches", max(backlogs), False, series)
    # A backlog that is held in check rises and falls, so compare peaks rather than fit a line.
    growth = max(backlogs[SAMPLES // 2 :]) - max(backlogs[: SAMPLES // 2])
    yield Figure("Growth of that peak, first half to second", growth, more_is_better=False)

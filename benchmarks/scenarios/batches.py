"""Batches published flat out, with nothing but the server to keep the backlog from growing."""

import asyncio
import time
from collections.abc import AsyncIterator

from benchmarks.harness.events import Numbered
from benchmarks.harness.load import flat_out
from benchmarks.scenarios.base import Figure, Plan
from benchmarks.scenarios.delivery import flow
from benchmarks.systems.own import Vigil

BATCH_SIZE = 100
PUBLISHERS = 8
SAMPLES = 40


async def batches(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    seconds = 2 * plan.seconds  # A backlog takes time to show whether it levels off.
    backlogs: list[int] = []
    async with flow(vigil, plan) as events:
        events.request = Numbered(bytes(vigil.batch(BATCH_SIZE)))
        began = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            group.create_task(flat_out(events.pool[:PUBLISHERS], seconds, events.publish))
            for sample in range(1, SAMPLES + 1):
                await asyncio.sleep(began + seconds * sample / SAMPLES - time.perf_counter())
                backlogs.append(events.backlog)
            delivered, elapsed = len(events.receiver.arrivals), time.perf_counter() - began
        await events.drain()
    yield Figure("Events/s delivered, steady batches", delivered / elapsed)
    yield Figure("Largest backlog, steady batches", max(backlogs), more_is_better=False)

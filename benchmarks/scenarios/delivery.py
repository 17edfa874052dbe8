"""From publish to receiver: the scenarios that every system runs."""

import asyncio
import math
import ssl
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from benchmarks.harness.events import Numbered
from benchmarks.harness.load import Connection, at_rate, connections, flat_out
from benchmarks.harness.processes import LOOPBACK, BenchmarkError, watch_usage
from benchmarks.harness.receiver import Receiver, receive
from benchmarks.scenarios.base import Figure, Plan
from benchmarks.systems.base import System

PUBLISH = "Events/s, publish to receiver"
WARM_UP_DELIVERIES = 256
LATENCY_RATE = 200
LARGEST_BACKLOG = 50_000


@dataclass
class Flow:
    """Publishers, webhooks and their receiver, with a count of the deliveries asked for."""

    pool: list[Connection]
    receiver: Receiver
    request: Numbered
    webhooks: int
    asked: int = 0

    @property
    def backlog(self) -> int:
        return self.asked - len(self.receiver.arrivals)

    async def publish(self, connection: Connection) -> None:
        self.asked += self.request.events * self.webhooks
        await connection.submit(self.request.next()[1])

    async def drain(self) -> None:
        await self.receiver.wait_for(self.asked)

    async def warm_up(self) -> None:
        async def publish_share(connection: Connection) -> None:
            while self.asked < WARM_UP_DELIVERIES:
                await self.publish(connection)

        await asyncio.gather(*map(publish_share, self.pool))
        await self.drain()
        self.receiver.arrivals.clear()
        self.asked = 0

    async def sustain(self, seconds: float, window: int) -> None:
        """Publish flat out, but never more than `window` deliveries ahead of the receiver.

        Without the bound, a system that accepts faster than it sends would take minutes to drain.
        """
        window = max(window, 3 * self.request.events * self.webhooks)
        deadline = time.perf_counter() + seconds
        turn = asyncio.Lock()

        async def step(connection: Connection) -> None:
            if self.backlog >= window:
                async with turn:  # One publisher polls; the others sleep on the lock.
                    while self.backlog >= window:
                        if time.perf_counter() >= deadline:
                            return
                        await asyncio.sleep(0.002)
            await self.publish(connection)

        await flat_out(self.pool, seconds, step)

    async def latency(self, seconds: float) -> dict[int, float]:
        """The 50th and 99th percentiles, in ms, from the intended time of publishing to receipt."""
        requests = dict(self.request.next() for _ in range(int(LATENCY_RATE * seconds)))
        self.receiver.arrivals.clear()
        intended = await at_rate(self.pool, LATENCY_RATE, list(requests.values()))
        await self.receiver.wait_for(len(requests))
        due = dict(zip(requests, intended, strict=True))
        delays = [1000 * (at - due[serial]) for (_, serial), at in self.receiver.arrivals.items()]
        percentiles = statistics.quantiles(delays, n=100, method="inclusive")
        return {rank: percentiles[rank - 1] for rank in (50, 99)}

    def rate(self, measure: str, since: float) -> Figure:
        """Arrivals a second. The last 1% must arrive too, but a straggler is not throughput."""
        times = [moment for moment in self.receiver.arrivals.values() if moment > since]
        counted = math.ceil(len(times) * 0.99)
        repeats = self.receiver.repeats
        return Figure(
            measure,
            counted / (times[counted - 1] - since),
            detail={"arrived": len(times), "repeats": repeats},
            note=f"{repeats:,} deliveries came twice" if repeats else "",
        )


@asynccontextmanager
async def flow(
    system: System, plan: Plan, webhooks: int = 1, tls: bool = False
) -> AsyncIterator[Flow]:
    context = ca = None
    if tls:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        plan.ca.issue_cert(LOOPBACK).configure_cert(context)
        ca = plan.ca.cert_pem.bytes().decode()
    async with (
        receive(context) as receiver,
        system.webhooks(receiver, webhooks, ca) as request,
        connections(system.urls) as pool,
    ):
        ready = Flow(pool, receiver, Numbered(bytes(request)), webhooks)
        await ready.warm_up()
        yield ready


async def _throughput(events: Flow, plan: Plan, measure: str) -> Figure:
    began = time.perf_counter()
    await events.sustain(plan.seconds, plan.window)
    await events.drain()
    return events.rate(measure, began)


async def publish(system: System, plan: Plan) -> AsyncIterator[Figure]:
    async with flow(system, plan) as events, watch_usage(system.pids) as usage:
        rate = await _throughput(events, plan, PUBLISH)
    yield rate
    if system.pids:
        yield Figure("Peak memory, MB", usage.peak_mb, more_is_better=False)
        cpu = 1e6 * usage.cpu_seconds / events.asked
        yield Figure("CPU for an event, µs", cpu, more_is_better=False)


async def fan_out(webhooks: int, system: System, plan: Plan) -> AsyncIterator[Figure]:
    async with flow(system, plan, webhooks) as events:
        yield await _throughput(events, plan, f"Deliveries/s, {webhooks:,} webhooks")


async def over_tls(system: System, plan: Plan) -> AsyncIterator[Figure]:
    async with flow(system, plan, tls=True) as events:
        yield await _throughput(events, plan, "Deliveries/s, over TLS")


async def backlog(system: System, plan: Plan) -> AsyncIterator[Figure]:
    """Publish while the receiver answers nothing, then time the catching up alone."""
    async with flow(system, plan) as events:
        with events.receiver.stalled():
            # Shorter than any system's delivery time-out, so that nothing waits for a retry.
            await events.sustain(min(plan.seconds * 0.6, 4), LARGEST_BACKLOG)
        began = time.perf_counter()
        if not events.backlog:
            raise BenchmarkError("everything was sent at once, so there was no backlog to drain")
        await events.drain()
        yield events.rate("Deliveries/s, draining a backlog", began)


async def latency(system: System, plan: Plan) -> AsyncIterator[Figure]:
    async with flow(system, plan) as events:
        percentiles = await events.latency(plan.seconds)
    for rank, delay in percentiles.items():
        measure = f"Publish to receipt at {LATENCY_RATE} events/s, p{rank}, ms"
        yield Figure(measure, delay, more_is_better=False)

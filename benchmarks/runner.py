"""Runs each system in turn, round after round, so that a noisy minute hits them all alike."""

import asyncio
import gc
import sys
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.harness.processes import BenchmarkError
from benchmarks.report import Report
from benchmarks.scenarios import batches, counters, delivery, gate, history
from benchmarks.scenarios.base import Plan, Scenario
from benchmarks.systems import own, peers
from benchmarks.systems.base import Service, System
from benchmarks.systems.history import History

# In the order they run on one start of a system: `publish` first, so that its memory is its own.
FOR_ALL: dict[str, Scenario] = {
    "publish": delivery.publish,
    "latency": delivery.latency,
    "tls": delivery.over_tls,
    "backlog": delivery.backlog,
    "fanout-10": partial(delivery.fan_out, 10),
    "fanout-1000": partial(delivery.fan_out, 1000),
}
FOR_VIGIL: dict[str, Scenario] = {
    "footprint": history.footprint,
    "gate-10": partial(gate.decisions, 10),
    "gate-100": partial(gate.decisions, 100),
    "counter": counters.one_counter,
    "policies": counters.ten_policies,
    "counter-old": counters.old_counter,
    "batches": batches.batches,
}
SCENARIOS = FOR_ALL | FOR_VIGIL
# Any other scenario would spoil the kept database's one delivery for each event.
FOR_HISTORY = ("publish", "latency", "footprint")

POSTGRES_NODES = {"postgres": 1, "postgres-3": 3}
SELF_CONTAINED = {"sqlite": own.on_sqlite, "relay": own.relay}
OTHERS = ["relay", *peers.PEERS]
SYSTEMS = ["sqlite", *POSTGRES_NODES, *OTHERS]
SCENARIO_PATIENCE_SECONDS = 600


def service_for(system: str) -> str | None:
    """The table of the services file that a system needs."""
    if system in POSTGRES_NODES:
        return "postgres"
    return system if system in peers.PEERS else None


@dataclass
class Runner:
    plan: Plan
    services: dict[str, Service]
    history: History | None
    against: str | None  # The Python in which another version of VIGIL is installed.
    ca_file: Path
    report: Report

    async def run(self, systems: list[str], scenarios: list[str], rounds: int) -> None:
        if self.history:
            await self.history.fill()
            systems = [
                *systems,
                "postgres-history" if self.history.on_postgres else "sqlite-history",
            ]
        if self.against:
            systems = [*systems, "sqlite-against"]
        for number in range(rounds):
            for name in reversed(systems) if number % 2 else systems:
                if wanted := [scenario for scenario in scenarios if _applies(scenario, name)]:
                    with self._noting_failure(name):
                        await self._visit(name, wanted)

    async def _visit(self, name: str, scenarios: list[str]) -> None:
        async with self._start(name) as system:
            for scenario in scenarios:
                with self._noting_failure(f"{name}, {scenario}"), _without_collections():
                    async with asyncio.timeout(SCENARIO_PATIENCE_SECONDS + 10 * self.plan.seconds):
                        async for figure in SCENARIOS[scenario](system, self.plan):
                            self.report.add(name, figure)
                            print(f"{name}: {figure.measure}: {figure.value:,.1f}", file=sys.stderr)

    @asynccontextmanager
    async def _start(self, name: str) -> AsyncIterator[System]:
        async with AsyncExitStack() as stack:
            if needed := service_for(name):
                service = self.services[needed]
                pids = await stack.enter_async_context(service.running(self.ca_file))
                if name in POSTGRES_NODES:
                    starting = own.on_postgres(service.url, pids, POSTGRES_NODES[name])
                else:
                    starting = peers.reach(name, service, pids)
                yield await stack.enter_async_context(starting)
            elif self.against and name == "sqlite-against":
                yield await stack.enter_async_context(own.on_sqlite(self.against))
            elif self.history and name.endswith("-history"):
                yield await stack.enter_async_context(self.history.running())
            else:
                yield await stack.enter_async_context(SELF_CONTAINED[name]())

    @contextmanager
    def _noting_failure(self, where: str) -> Iterator[None]:
        """One failure must not cost the rest of a long run. It is reported, and fails the run."""
        try:
            yield
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not isinstance(error, BenchmarkError):
                traceback.print_exception(error)
            self.report.failures.append(f"{where}: {str(error) or type(error).__name__}")
            print(f"FAILED: {self.report.failures[-1]}", file=sys.stderr)


def _applies(scenario: str, system: str) -> bool:
    if system.endswith("-history"):
        return scenario in FOR_HISTORY
    return scenario in FOR_ALL or system not in OTHERS


@contextmanager
def _without_collections() -> Iterator[None]:
    """A pause in this process would be blamed on the system being measured."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        gc.collect()

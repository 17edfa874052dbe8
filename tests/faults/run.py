"""One run: start a cluster, load it, strike it, let it finish its deliveries, and check."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

import uvloop

from tests.faults import faults
from tests.faults.checker import check
from tests.faults.cluster import RETRY_SCHEDULE, Cluster
from tests.faults.journal import Promise, Report, Stuck
from tests.faults.workload import Workload

_PROGRESS_SECONDS = 15


@dataclass(frozen=True)
class Plan:
    name: str
    engine: str
    events: int  # at least so many are acknowledged
    kills: int = 0
    collapses: int = 0  # at least so many, so that the gate has had its share
    budgets: int = 0  # at least so many are raced for
    faults: tuple = ()  # in this order, spread among the kills
    flapping: bool = True
    small_disk: bool = False
    stepped_clocks: bool = False
    standby: bool = False  # a synchronous one
    delivery_timeout: float = 0.5
    largest_batch: int = 100
    patience: int = 60
    breaks: tuple = ()
    seed: int = 1

    @property
    def calm(self):
        return not (self.kills or self.faults or self.flapping)

    def __str__(self):
        return f"{self.engine}-{self.name}"


def run(plan):
    report, began = Report(), time.monotonic()
    try:
        uvloop.run(_run(plan, report))
    except* Stuck as stuck:
        while isinstance(stuck, ExceptionGroup):
            stuck = stuck.exceptions[0]
        report.expect(False, Promise.RECOVERS, stuck)
    report.figures["seconds"] = round(time.monotonic() - began)
    return report


async def _run(plan, report):
    async with Cluster(plan, report) as cluster:
        progress = asyncio.create_task(_show_progress(plan, report.figures))
        cluster.callback(progress.cancel)
        await cluster.start()
        await _load_and_strike(cluster)
        await _finish_deliveries(cluster)
        for journal in cluster.journals:
            await check(journal, cluster.client, report, len(RETRY_SCHEDULE) + 1)
    if plan.calm:
        repeats = report.figures["repeats"]
        report.expect(not repeats, Promise.NO_REPEATS, repeats, "repeats")


async def _load_and_strike(cluster):
    plan = cluster.plan
    workloads = [
        Workload(journal, cluster.client, cluster.report, cluster.chance, plan)
        for journal in cluster.journals
    ]
    for workload in workloads:
        await workload.set_up(cluster.receiver)
    async with asyncio.TaskGroup() as tasks:
        for workload in workloads:
            tasks.create_task(workload.run())
        if plan.flapping:
            flapping = tasks.create_task(cluster.receiver.flap(cluster.chance))
        await _strike(cluster)
        for workload in workloads:
            workload.stopping = True
        if plan.flapping:
            flapping.cancel()


async def _strike(cluster):
    plan, figures = cluster.plan, cluster.report.figures
    waiting = list(plan.faults)
    while waiting or figures["kills"] < plan.kills:
        kills_left = max(0, plan.kills - figures["kills"])
        steps_left = kills_left + len(waiting)
        share = max(0, plan.events - figures["acknowledged events"]) / (steps_left + 1)
        goal = figures["acknowledged events"] + 1 + cluster.chance.uniform(0, 2 * share)
        await _reach(cluster, "acknowledged events", goal)
        if cluster.chance.randrange(steps_left) < kills_left:
            await faults.kill(cluster)
            continue
        fault = waiting.pop(0)
        try:
            await fault(cluster)
            await faults.recover(cluster, cluster.nodes)
        except Stuck as stuck:
            raise Stuck(f"{fault.__name__}: {stuck}") from None
        figures[f"fault: {fault.__name__.replace('_', ' ')}"] += 1
    await _reach(cluster, "acknowledged events", plan.events)
    await _reach(cluster, "collapses", plan.collapses)
    await _reach(cluster, "budgets raced for", plan.budgets)


async def _reach(cluster, figure, goal):
    figures = cluster.report.figures
    while (so_far := figures[figure]) < goal:
        await cluster.watch.until(lambda so_far=so_far: figures[figure] > so_far, f"more {figure}")


async def _finish_deliveries(cluster):
    # What was scheduled before a step back is not due until the clock gets there again.
    for clock in filter(None, [cluster.database_clock, cluster.node_clock]):
        clock.set(clock.furthest)
    await faults.recover(cluster, cluster.nodes)
    for journal in cluster.journals if cluster.plan.stepped_clocks else ():
        await _end_holds(partial(cluster.client.insist, journal.admin_key))

    async def pending():
        await asyncio.sleep(0.05)
        hooks = [
            hook
            for journal in cluster.journals
            async for hook in cluster.client.items(journal.admin_key, "/webhooks")
        ]
        return sum(hook["pending"] for hook in hooks)

    while left := await pending():

        async def shrunk(left=left):
            return await pending() < left

        await cluster.watch.until(shrunk, f"{left:,} pending deliveries")


async def _end_holds(admin):
    """A hold that timed out during the check would add an event after the ledger was read."""
    while holds := (await admin("GET", "/actions?review=open"))["items"]:
        for hold in holds:
            await admin("POST", f"/actions/{hold['action_id']}/review", {"outcome": "rejected"})


async def _show_progress(plan, figures):
    while True:
        await asyncio.sleep(_PROGRESS_SECONDS)
        print(
            f"{plan}: {figures['kills']:,} of {plan.kills:,} kills, "
            f"{figures['acknowledged events']:,} of {plan.events:,} events",
            flush=True,
        )

"""The worst delay that each of the largest legal requests causes to other callers."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from benchmarks.harness.api import Api, each
from benchmarks.harness.events import DATA, Numbered
from benchmarks.harness.load import Answer, Connection, Request, connections
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.receiver import receive
from benchmarks.scenarios import largest
from benchmarks.scenarios.base import Figure, Plan
from benchmarks.systems.own import Vigil

REFUSED = (413, 422)
REPLAYED_EVENTS = 20_000
PROBE_RULE = {"id": "probe", "when": 'tool == "probe"', "then": "pass"}


@dataclass
class Bystanders:
    """An agent and a publisher in the same org, who keep calling while the large request runs."""

    vigil: Vigil
    probes: list[bytes]

    async def during(
        self, label: str, request: Request, until: Callable[[], Awaitable[object]] | None = None
    ) -> tuple[Figure, Answer]:
        encoded = Numbered(bytes(request))
        raw = encoded.next()[1] if encoded.events else bytes(request)
        worst, watching = 0.0, True

        async def probe(connection: Connection, call: bytes) -> None:
            nonlocal worst
            while watching:
                began = time.perf_counter()
                await connection.submit(call)
                worst = max(worst, time.perf_counter() - began)
                await asyncio.sleep(0.005)

        async with (
            connections(self.vigil.urls[:1], 1 + len(self.probes)) as [caller, *others],
            asyncio.TaskGroup() as group,
        ):
            for connection, call in zip(others, self.probes, strict=True):
                group.create_task(probe(connection, call))
            began = time.perf_counter()
            answer = await caller.send(raw)
            detail = {"status": answer.status, "own_ms": 1000 * (time.perf_counter() - began)}
            if until and answer.status < 300:
                await until()
            await asyncio.sleep(0.1)
            watching = False
        if answer.status >= 300 and answer.status not in REFUSED:
            raise BenchmarkError(f"{label} got {answer}")
        note = f"refused with {answer}" if answer.status in REFUSED else ""
        return Figure(
            f"Worst delay to others, ms: {label}", 1000 * worst, False, detail, note
        ), answer

    async def delay(
        self, label: str, request: Request, until: Callable[[], Awaitable[object]] | None = None
    ) -> Figure:
        return (await self.during(label, request, until))[0]


def _policy(*rules: dict[str, str], **more: object) -> dict[str, Any]:
    return {"default": "hold", "rules": [PROBE_RULE, *rules], **more}


async def _bystanders(vigil: Vigil) -> Bystanders:
    await vigil.api.call("PUT", "/policy", _policy())
    agent = await vigil.server.agent("bystander")
    unsubscribed = {"event": "review.escalated", "data": {"agent_id": "bystander"}}
    probes = (
        agent.request("POST", "/actions", {"tool": "probe", "args": {}}),
        vigil.api.request("POST", "/events", unsubscribed),
    )
    return Bystanders(vigil, [bytes(probe) for probe in probes])


async def publishing(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    others = await _bystanders(vigil)
    yield await others.delay("a small request, for scale", vigil.api.request("GET", "/healthz"))
    cases = [
        ("batch of 1,000 events, 2 MiB", 1, 1000, largest.padded(DATA, 1000)),
        ("batch of 8 events of tiny values, 2 MiB", 1, 8, largest.crowded(DATA, 8)),
        ("1,000 events to 10 webhooks", 10, 1000, largest.padded(DATA, 1000)),
        ("10 events to 1,000 webhooks", 1000, 10, DATA),
    ]
    for label, webhooks, events, data in cases:
        async with receive() as receiver, vigil.subscribed(receiver, webhooks):
            arrived = partial(receiver.wait_for, webhooks * events)
            yield await others.delay(label, vigil.batch(events, data), arrived)


async def replay(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    others = await _bystanders(vigil)
    since = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    batch = Numbered(bytes(vigil.batch(1000)))
    async with connections(vigil.urls, 1) as [connection]:
        for _ in range(REPLAYED_EVENTS // batch.events):
            await connection.submit(batch.next()[1])
    async with receive() as receiver, vigil.subscribed(receiver, 1) as [webhook]:
        request = vigil.api.request("POST", f"/webhooks/{webhook['id']}/replay", {"since": since})
        arrived = partial(receiver.wait_for, REPLAYED_EVENTS)
        yield await others.delay(f"replay of {REPLAYED_EVENTS:,} events", request, arrived)


def _action(agent: Api, args: object) -> Request:
    return agent.request("POST", "/actions", {"tool": "work", "args": args})


async def arguments(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    others = await _bystanders(vigil)
    reads_args = {"id": "reads", "when": 'has(args.path) && args.path == "/"', "then": "deny"}
    await vigil.api.call("PUT", "/policy", _policy(reads_args))
    agent = await vigil.server.agent("large-arguments")
    for shape, make in largest.ARGUMENTS.items():
        yield await others.delay(f"2 MiB of arguments, {shape}", _action(agent, largest.fit(make)))


async def costly_rules(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    others = await _bystanders(vigil)
    agent = await vigil.server.agent("costly-rules")
    for kind, (when, make) in largest.COSTLY_RULES.items():
        label = f"costly rule, {kind}"
        policy = _policy({"id": "costly", "when": when, "then": "alert"})
        loading, answer = await others.during(label, vigil.api.request("PUT", "/policy", policy))
        if answer.status in REFUSED:
            yield loading
            continue
        # A guard may stop the largest input early, and let a smaller one run for longer.
        sizes = (largest.BODY_BYTES // 8**step for step in range(4))
        figures = [await others.delay(label, _action(agent, largest.fit(make, n))) for n in sizes]
        yield max(figures, key=lambda figure: figure.value)


async def policies(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    others = await _bystanders(vigil)
    for kind, make in largest.POLICIES.items():
        size, figures = largest.BODY_BYTES, []
        while True:  # Policies may have limits of their own: halve until one is taken.
            policy = largest.fit(make, size)
            policy["rules"].append(PROBE_RULE)
            request = vigil.api.request("PUT", "/policy", policy)
            figure, answer = await others.during(f"largest policy, {kind}", request)
            figures.append(figure)
            if answer.status not in REFUSED:
                break
            if (size := size // 2) < 2048:
                raise BenchmarkError(f"no policy of {kind} was taken: {answer}")
        note = f"the largest taken had {size:,} bytes" if len(figures) > 1 else ""
        yield replace(max(figures, key=lambda figure: figure.value), note=note)


async def collapse(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    others = await _bystanders(vigil)
    agent = await vigil.server.agent("many-holds")
    await each(
        agent.call("POST", "/actions", {"tool": "work", "args": {"n": n}}) for n in range(1000)
    )
    async with receive() as receiver, vigil.subscribed(receiver, 1, events=["review.rejected"]):
        request = vigil.api.request("POST", "/agents/many-holds/collapse", {"note": "Benchmark."})
        yield await others.delay(
            "collapse with 1,000 open holds", request, partial(asyncio.sleep, 0.3)
        )


async def pages(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    others = await _bystanders(vigil)
    agent = await vigil.server.agent("large-pages")
    events = bytes(vigil.batch(8, largest.padded({"agent_id": "large-pages"}, 8)))
    text = "x" * (largest.BODY_BYTES - largest.MARGIN)
    async with connections(vigil.urls, 1) as [connection]:
        for number in range(100):
            await connection.submit(bytes(_action(agent, {"n": number, "text": text})))
        request = vigil.api.request("GET", "/actions?limit=1000&agent_id=large-pages")
        yield await others.delay("page of 100 actions of 2 MiB", request)
        for _ in range(1000 // 8):
            await connection.submit(events)
    for path in ("events", "ledger"):
        request = vigil.api.request("GET", f"/{path}?limit=1000")
        yield await others.delay(f"page of 1,000 from /{path}, after events of 256 KiB", request)

"""The gate's rate and p99 without a shadow policy, beside a cheap one and beside a very costly one.

    python -m benchmarks.shadow [--database-url URL]

The cheap one has ten rules and a counter. The costly one runs into the limit of 2 s on every call.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from typing import Any

import uvloop

from benchmarks.harness.load import Connection, connections, flat_out
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.server import scratch_database, serve
from benchmarks.scenarios.gate import AGENTS, DISTINCT_CALLS, passing_call, policy

ENFORCED = policy(["team"])
CUBIC = "lists.n.exists(a, lists.n.exists(b, lists.n.exists(c, a + b + c + size(args) < 0)))"
SHADOWS: dict[str, dict[str, Any] | None] = {
    "none": None,
    "cheap": ENFORCED | {"counters": {"calls": {"when": "true", "per": "agent", "over": "1h"}}},
    "costly": {
        "lists": {"n": list(range(400))},
        "rules": [{"id": "cubic", "when": CUBIC, "then": "deny"}],
    },
}
WARM_UP_SECONDS = 2


async def measure(
    shadow: dict[str, Any] | None, seconds: float, database_url: str | None
) -> dict[str, float]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        database = await enter(scratch_database(database_url)) if database_url else None
        server, chance = await enter(serve(database_url=database)), random.Random(0)
        await server.api.call("PUT", "/policy", ENFORCED)
        if shadow:
            await server.api.call("PUT", "/policy?name=candidate", shadow | {"mode": "shadow"})
        agents = [await server.agent(f"team-{number}") for number in range(AGENTS)]
        requests = itertools.cycle(
            bytes(chance.choice(agents).request("POST", "/actions", passing_call("team", chance)))
            for _ in range(DISTINCT_CALLS)
        )
        pool = await enter(connections(server.urls))

        async def load(callers: int, pause: float, seconds: float) -> tuple[float, float]:
            """Returns the calls a second, and their p99 in milliseconds."""
            latencies = []

            async def decide(connection: Connection) -> None:
                began = time.perf_counter()
                answer = await connection.send(next(requests))
                latencies.append(1000 * (time.perf_counter() - began))
                if b'"gate_status":"pass"' not in answer.body:
                    raise BenchmarkError(f"a call that should pass got {answer}")
                if pause:
                    await asyncio.sleep(pause)

            began = time.perf_counter()
            count = await flat_out(pool[:callers], seconds, decide)
            return count / (time.perf_counter() - began), statistics.quantiles(latencies, n=100)[98]

        await load(1, 0.002, WARM_UP_SECONDS)
        _, alone = await load(1, 0.002, seconds / 2)
        rate, crowded = await load(len(pool), 0, seconds)
        figures = {
            "Passes/s, 64 callers": rate,
            "p99 in ms, 64 callers": crowded,
            "p99 in ms, one caller": alone,
        }
        if shadow:
            report = await server.api.call("GET", "/policy/shadow?name=candidate")
            if not report["judged"]:
                raise BenchmarkError("the shadow policy judged nothing")
            figures |= {f"Calls {one}": report[one] for one in ("judged", "skipped", "pending")}
        return figures


async def run(rounds: int, seconds: float, database_url: str | None) -> None:
    runs: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(rounds):
        for name in list(SHADOWS)[:: -1 if number % 2 else 1]:
            for title, value in (await measure(SHADOWS[name], seconds, database_url)).items():
                runs[title][name].append(value)
    for title, by_shadow in runs.items():
        print(title)
        for name, values in by_shadow.items():
            median, without = statistics.median(values), by_shadow.get("none")
            ratio = f", {median / statistics.median(without):.2f} of none" if without else ""
            print(f"  {name:8}{median:10,.2f} ({min(values):,.2f} to {max(values):,.2f}){ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="each on a fresh server")
    parser.add_argument("--seconds", type=float, default=8, help="with 64 callers")
    parser.add_argument("--database-url", help="a PostgreSQL server, instead of SQLite")
    given = parser.parse_args()
    uvloop.run(run(given.rounds, given.seconds, given.database_url))


if __name__ == "__main__":
    main()

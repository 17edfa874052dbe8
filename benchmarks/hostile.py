"""An honest agent's latency, alone and beside an agent that floods the gate.

    python -m benchmarks.hostile [--database-url URL]

A flood is timed in four phases of equal length: its opening, while its key's share is unspent;
then sustained; then while its agent is collapsed; and then while its key is revoked.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import uvloop

from benchmarks.harness.flood import KINDS, POLICY
from benchmarks.harness.load import Connection, connections
from benchmarks.harness.processes import BenchmarkError, watch_usage
from benchmarks.harness.server import Server, scratch_database, serve

FLOODS = [*KINDS, "+".join(KINDS)]
CALLS_A_SECOND = 100


@dataclass
class Flood:
    kinds: str
    p99_alone: float = 0
    p99_beside: dict[str, float] = field(default_factory=dict)  # This has each phase's, in ms.
    statuses: dict[str, int] = field(default_factory=dict)  # These count the flood's answers.
    peak_mb: float = 0


async def once(connection: Connection, request: bytes, expected: bytes) -> None:
    """Nothing is sent twice, so any refusal fails the run."""
    answer = await connection.send(request)
    if answer.status != 200 or expected not in answer.body:
        raise BenchmarkError(f"an honest request got {answer}")


async def honest_p99(server: Server, call: bytes, seconds: float) -> float:
    waits = []
    async with connections(server.urls, 1) as [connection]:
        for _ in range(max(2, round(seconds * CALLS_A_SECOND))):
            began = time.perf_counter()
            await once(connection, call, b'"allowed":true')
            waits.append(time.perf_counter() - began)
            await asyncio.sleep(1 / CALLS_A_SECOND - waits[-1])
    return statistics.quantiles(waits, n=100, method="inclusive")[98] * 1000


async def withstand(server: Server, kinds: str, seconds: float) -> Flood:
    flood, admin = Flood(kinds), server.api
    honest, hostile = await server.agent("honest"), await server.agent(kinds)
    call = bytes(honest.request("POST", "/actions", {"tool": "read", "args": {"path": "a.txt"}}))
    key_id = (await hostile.call("GET", "/keys/self"))["id"]
    phases = {
        "opening": (admin.request("GET", "/healthz"), b'"ok"'),
        "sustained": (admin.request("GET", "/healthz"), b'"ok"'),
        "collapsed": (admin.request("POST", f"/agents/{kinds}/collapse"), b'"collapsed"'),
        "revoked": (admin.request("DELETE", f"/keys/{key_id}"), b'"revoked_at":"'),
    }
    await honest_p99(server, call, 0.2)
    flood.p99_alone = await honest_p99(server, call, seconds)
    command = ("-m", "benchmarks.harness.flood", str(urlsplit(admin.url).port), kinds)
    flooder = await asyncio.create_subprocess_exec(
        *(sys.executable, *command, str(60 + 10 * seconds)),
        env={**os.environ, "FLOOD_KEY": hostile.key},
        stdout=asyncio.subprocess.PIPE,
    )
    assert flooder.stdout
    try:
        async with watch_usage(server.pids) as usage:
            await flooder.stdout.readline()
            for phase, (request, expected) in phases.items():
                async with connections(server.urls, 1) as [connection]:
                    await once(connection, bytes(request), expected)
                flood.p99_beside[phase] = await honest_p99(server, call, seconds)
    finally:
        flooder.terminate()
        output, _ = await flooder.communicate()
    flood.statuses, flood.peak_mb = json.loads(output), usage.peak_mb
    return flood


async def run(floods: list[str], seconds: float, database_url: str | None) -> list[Flood]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        database = await enter(scratch_database(database_url)) if database_url else None
        server = await enter(serve(database_url=database))
        await server.api.call("PUT", "/policy", POLICY)
        return [await withstand(server, kinds, seconds) for kinds in floods]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--floods", nargs="+", choices=FLOODS, default=FLOODS)
    parser.add_argument("--seconds", type=float, default=10, help="of each measurement")
    parser.add_argument("--database-url", help="a PostgreSQL server, instead of SQLite")
    given = parser.parse_args()
    print("| Flood | Alone, ms | Opening | Sustained | Collapsed | Revoked | Peak MB | Answers |")
    print("|---|---|---|---|---|---|---|---|")
    for flood in uvloop.run(run(given.floods, given.seconds, given.database_url)):
        ratios = [f"{p99 / flood.p99_alone:.1f}x" for p99 in flood.p99_beside.values()]
        cells = [flood.kinds, f"{flood.p99_alone:.1f}", *ratios, f"{flood.peak_mb:.0f}"]
        print(f"| {' | '.join(cells)} | {flood.statuses} |")


if __name__ == "__main__":
    main()

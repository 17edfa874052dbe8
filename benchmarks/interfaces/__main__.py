"""Every route that writes, console form, command and adapter, on a small and on a large input.

python -m benchmarks.interfaces [--only 'vigil ledger *'] [--database-url postgresql://localhost/postgres]

It measures SQLite, and PostgreSQL too if given a server. The exit code is 1 if a call fails, or if
the product has a route, form or command that has no case here.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.receiver import receive
from benchmarks.interfaces import adapters, commands, routes
from benchmarks.interfaces.case import POSTGRES, SQLITE, Case
from benchmarks.interfaces.site import Original, Site, open_site
from benchmarks.report import machine

GROUPS = {
    "Routes and forms; the floor is a bare commit of the request's body": routes,
    "Commands; the floor is a Python that only starts": commands,
    "Adapters; the floor is the raw HTTP call, or the bare HMAC": adapters,
}
# A quick case is repeated for at least this long, and a slow one for at most about this long.
LEAST_SECONDS, MOST_SECONDS = 0.1, 1.0

Figure = tuple[float, float]  # the median seconds of a case, and of its floor


def uncovered() -> set[str]:
    names = {case.name for group in GROUPS.values() for case in group.cases()}
    return (routes.required() | commands.required()) - names


async def measure(case: Case, site: Site, runs: int | None) -> Figure:
    times, floors, began = [], [], time.perf_counter()
    while True:
        times.append(await case.trial(site))
        await site.settle()
        floors.append(await case.floor(site))
        spent = time.perf_counter() - began
        enough = spent > (MOST_SECONDS if len(times) < 3 else LEAST_SECONDS)
        if len(times) >= runs if runs else enough:
            return statistics.median(times), statistics.median(floors)


def show(title: str, figures: dict[str, list[Figure]]) -> None:
    print(f"\n{title}\n{'small ms':>10}{'÷ floor':>9}{'large ms':>10}{'÷ floor':>9}")
    for name in sorted(figures, key=lambda name: -max(own / floor for own, floor in figures[name])):
        cells = (
            f"{1000 * own:10.{3 if own < 1e-4 else 1}f}{own / floor:8.1f}x"
            for own, floor in figures[name]
        )
        print(f"{''.join(cells):38}  {name}", flush=True)


async def compare(engine: str, originals: list[Original], options: argparse.Namespace) -> int:
    """Prints the engine's tables, worst first, and returns how many cases they have."""
    count = 0
    async with AsyncExitStack() as stack:
        opening = (open_site(each, options.database_url, engine == POSTGRES) for each in originals)
        sites = [await stack.enter_async_context(site) for site in opening]
        for site in sites:
            stack.push_async_exit(site.passing)
        for title, group in GROUPS.items():
            figures = {}
            for case in group.cases():
                if engine in case.engines and any(fnmatchcase(case.name, g) for g in options.only):
                    try:
                        sized = sites if case.sized else sites[:1]
                        figures[case.name] = [await measure(case, s, options.runs) for s in sized]
                    except BenchmarkError as error:
                        raise BenchmarkError(f"{case.name}, on {engine}: {error}") from None
            if figures:
                show(f"{engine}. {title}", figures)
            count += len(figures)
    return count


async def main(options: argparse.Namespace) -> None:
    if missing := uncovered():
        raise BenchmarkError(f"these have no case: {', '.join(sorted(missing))}")
    print(machine())
    with tempfile.TemporaryDirectory(prefix="vigil-bench-") as folder:
        async with receive() as receiver:
            originals = [Original(n == 1, Path(folder, str(n)), receiver) for n in range(2)]
            await asyncio.gather(*(original.fill(options.actions) for original in originals))
            engines = [SQLITE, POSTGRES] if options.database_url else [SQLITE]
            counts = {engine: await compare(engine, originals, options) for engine in engines}
    if not any(counts.values()):
        raise BenchmarkError("--only matches no case")
    print("\nCases:", ", ".join(f"{count} on {engine}" for engine, count in counts.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="of cases' names")
    parser.add_argument("--runs", type=int, help="of each case; by default 3, or fewer if slow")
    parser.add_argument("--actions", type=int, default=30_000, help="the large history's length")
    parser.add_argument("--database-url", help="a PostgreSQL server to make scratch databases on")
    try:
        asyncio.run(main(parser.parse_args()))
    except BenchmarkError as error:
        sys.exit(str(error))

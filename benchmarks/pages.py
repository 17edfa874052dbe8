"""Every console page and every GET route, with a long history beside a short one.

python -m benchmarks.pages [--actions 1000000] [--database-url postgresql://localhost/postgres]

It measures SQLite, and PostgreSQL too if given a server. Two `vigil serve` processes take turns
to answer. The exit code is 1 if anything takes over twice as long with the long history.
"""

import argparse
import asyncio
import re
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from benchmarks.harness.load import Connection, connections
from benchmarks.harness.receiver import receive
from benchmarks.harness.server import Keys, Server, scratch_database, serve
from benchmarks.pages_fill import BUSY_AGENT, QUIET_AGENT, SEEDED, Seed, grow, seed
from vigil.db.store import choose_engine, open_store
from vigil.server.api import api_routes
from vigil.server.console import console_views
from vigil.times import Clock

LIMIT = 2
# A request with such a ratio in the first pass gets all the passes, and every answer counts.
DOUBTFUL, PASSES = 1.5, 5
# The console's pages declare no query, so these are the filters that their links use.
CONSOLE_QUERIES = {
    "/console": ["cursor"],
    "/console/actions": ["review", "agent_id", "cursor"],
    "/console/agent": ["id"],
    "/console/ledger": ["cursor"],
    "/console/policy": ["digest"],
    "/console/webhooks/{id}": ["hours", "status", "cursor"],
}
REQUIRED = {"id", "old_size"}

Choices = dict[str, dict[str, object]]  # a parameter's values, by what the table calls them
Row = tuple[float, float, float, str]  # the ratio, both times, the request


@dataclass(frozen=True)
class Subject:
    connection: Connection
    headers: str
    paths: dict[str, str]  # by what the table calls them

    async def seconds(self, name: str) -> float:
        request = f"GET {self.paths[name]} HTTP/1.1\r\nHost: localhost\r\n{self.headers}\r\n"
        began = time.perf_counter()
        await self.connection.submit(request.encode())
        return time.perf_counter() - began


async def choices_for(server: Server, seeded: Seed) -> Choices:
    async def newest(path: str, field: str) -> Any:
        return (await server.api.call("GET", f"{path}limit=1"))["items"][0][field]

    def literal(*values: object) -> dict[str, object]:
        return {str(value): value for value in values}

    actions, entries = await newest("/actions?", "action_id"), await newest("/ledger?", "seq")
    deliveries = f"/webhooks/{seeded.busy_webhook}/deliveries?"
    delivery_ids = {"old": "status=dead&", "new": ""}
    return {
        "actions": {"old": 100, "new": actions},
        "agents": literal(BUSY_AGENT, QUIET_AGENT),
        "webhooks": {"busy": seeded.busy_webhook, "retired": seeded.retired_webhook},
        "deliveries": {age: await newest(deliveries + q, "id") for age, q in delivery_ids.items()},
        "ledger": {"old": 100, "new": entries},
        "static": literal("console.js"),
        "review": literal("open", "pending", "escalated", "released", "rejected"),
        "agent_id": literal(BUSY_AGENT, QUIET_AGENT, "absent"),
        "id": literal(BUSY_AGENT, QUIET_AGENT),
        "status": literal("pending", "delivered", "dead", "cancelled"),
        "event": literal("gate.alert", "review.escalated", "gate.collapse"),
        "hours": literal(1, 24, 168, 720),
        "digest": {"first": seeded.policy_digest},
        "cursor": {"deep": 900},
        "after": {"start": 0, "middle": entries // 2},
        "size": {"most": entries},
        "old_size": {"third": entries // 3},
    }


def paths_for(choices: Choices) -> Iterator[tuple[str, str]]:
    """Every GET with every mix of its filters. A parameter that has no choices is a KeyError."""
    queries = {
        route.path: [name for name in route.query.__struct_fields__ if name != "limit"]
        if route.query
        else []
        for route in api_routes()
        if route.method == "GET"
    }
    for view in console_views():
        if view.method == "GET":
            path = re.sub(r"\{id:.*\}", "{id}", view.path)
            queries[path] = CONSOLE_QUERIES.get(path, [])
    for template, names in sorted(queries.items()):
        slot = re.search(r"(\w+)/(\{\w+\})", template)
        options = [[*([] if name in REQUIRED else [""]), *choices[name]] for name in names]
        for label, *picked in product(choices[slot[1]] if slot else [""], *options):
            query = {name: pick for name, pick in zip(names, picked, strict=True) if pick}
            shown, path = template, template
            if slot:
                shown = template.replace(slot[2], f"<{label}>")
                path = template.replace(slot[2], str(choices[slot[1]][label]))
            values = {name: choices[name][pick] for name, pick in query.items()}
            yield f"{shown}?{urlencode(query)}".rstrip("?"), f"{path}?{urlencode(values)}"


@asynccontextmanager
async def subject(actions: int, postgres: str | None) -> AsyncIterator[Subject]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vigil-bench-")))
        url = postgres and await stack.enter_async_context(scratch_database(postgres))
        keys, began = Keys.random(), time.perf_counter()
        async with (
            receive() as receiver,
            serve(database_url=url, data_dir=folder, keys=keys) as new,
        ):
            seeded = await seed(new, receiver)
        grow(open_store(choose_engine(folder, url, Clock()), keys.master), seeded, actions)
        if url:
            import psycopg

            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")  # as autovacuum would have, by now
        print(f"{actions:,} actions filled in {time.perf_counter() - began:.0f} s", file=sys.stderr)

        server = await stack.enter_async_context(
            serve(database_url=url, data_dir=folder, keys=keys)
        )
        async with server.api.session.post(
            f"{server.api.url}/console/sign-in", data={"key": keys.admin}, allow_redirects=False
        ) as answer:
            cookie = answer.headers["Set-Cookie"].partition(";")[0]
        paths = dict(paths_for(await choices_for(server, seeded)))
        del paths["/console/sign-in"]  # it only redirects whoever is signed in
        [link] = await stack.enter_async_context(connections(server.urls, 1))
        yield Subject(link, f"Authorization: Bearer {keys.admin}\r\nCookie: {cookie}\r\n", paths)


async def measure(short: Subject, long: Subject, runs: int) -> list[Row]:
    times: defaultdict[tuple[str, bool], list[float]] = defaultdict(list)
    rows: dict[str, Row] = {}
    names, order = list(short.paths), [short, long]
    for number in range(PASSES):
        for name in names:
            for _ in range(runs):
                order.reverse()
                for each in order:
                    times[name, each is long].append(await each.seconds(name))
            before, after = (statistics.median(times[name, is_long]) for is_long in (False, True))
            rows[name] = (after / before, before, after, name)
        if number == 0:
            names = [name for name in names if rows[name][0] >= DOUBTFUL]
    return list(rows.values())


async def compare(engine: str, postgres: str | None, options: argparse.Namespace) -> float:
    """Prints a table, worst first, and returns the worst ratio."""
    async with subject(options.actions, postgres) as long, subject(SEEDED, postgres) as short:
        rows = await measure(short, long, options.runs)
    rows.sort(reverse=True)
    print(f"\n{engine}: medians of at least {options.runs} answers, in ms")
    print(f"{'ratio':>6} {SEEDED:>9,} {options.actions:>10,}  request")
    for ratio, before, after, name in rows:
        print(f"{ratio:5.2f}x {1000 * before:9.2f} {1000 * after:10.2f}  {name}")
    middle, over = statistics.median(row[0] for row in rows), sum(row[0] > LIMIT for row in rows)
    print(
        f"{engine}: {len(rows)} requests; median {middle:.2f}x, worst {rows[0][0]:.2f}x, "
        f"{over} over {LIMIT}x"
    )
    return rows[0][0]


async def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--actions", type=int, default=1_000_000, help="and as many deliveries")
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--database-url", help="a PostgreSQL server to make scratch databases on")
    options = parser.parse_args()
    worst = await compare("SQLite", None, options)
    if options.database_url:
        worst = max(worst, await compare("PostgreSQL", options.database_url, options))
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))

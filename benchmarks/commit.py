"""What a commit costs by its size, without HTTP: the time for which it holds its org's lock.

    python -m benchmarks.commit [--database-url URL]

Each commit publishes events to one webhook and records the results of the commit before it.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import closing, nullcontext
from pathlib import Path

from benchmarks.harness.events import DATA, EVENT
from benchmarks.harness.server import Keys, scratch_database
from vigil.db.store import Store, choose_engine, open_store
from vigil.jsontext import encode, parse
from vigil.orgs.keys import Key, authenticate
from vigil.orgs.orgs import create_org
from vigil.times import Clock
from vigil.webhooks.publish import NewEvent, prepare, publish
from vigil.webhooks.queue import Handover, Intake, Room
from vigil.webhooks.registry import NewWebhook, create_webhook
from vigil.webhooks.results import Attempt, Result, record_results

COMMITS_BY_SIZE = {1: 500, 32: 200, 512: 30}


def time_commits(store: Store, key: Key, size: int, commits: int) -> tuple[float, float]:
    """The medians of the whole time and of this process's share, in ms."""
    publication = prepare(key, NewEvent(EVENT, parse(encode(DATA))), 0, None)
    results: list[Result] = []
    whole, own = [], []
    with closing(store.engine.connect()) as connection:
        for _ in range(commits):
            began, cpu = time.perf_counter(), time.process_time()
            with store.transaction(connection, write=True) as tx:
                publish(tx, key.org_id, [publication] * size)
                record_results(tx, results, ())
            whole.append(time.perf_counter() - began)
            own.append(time.process_time() - cpu)
            [handover] = (notice for notice in tx.notices if isinstance(notice, Handover))
            results = [(claim, Attempt(tx.began, tx.began, 200, None)) for claim in handover.claims]
    return 1000 * statistics.median(whole), 1000 * statistics.median(own)


async def run(server_url: str | None) -> None:
    async with scratch_database(server_url) if server_url else nullcontext() as url:
        with tempfile.TemporaryDirectory() as folder:
            store = open_store(choose_engine(Path(folder), url, Clock()), Keys.random().master)
            store.shared[Intake].room = lambda _endpoint: Room(10**6, 10**9)
            with store.direct(write=True) as tx:
                key = authenticate(tx, create_org(tx, "benchmark").key)
                create_webhook(tx, key, NewWebhook("https://example.com/unused", [EVENT]), ())
            print(f"{store.engine.name}: events, ms a commit, of which in this process, events/s")
            for size, commits in COMMITS_BY_SIZE.items():
                whole, own = time_commits(store, key, size, commits)
                print(f"{size:5} {whole:7.2f} {own:7.2f} {1000 * size / whole:8,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url", help="a PostgreSQL server, instead of SQLite")
    asyncio.run(run(parser.parse_args().database_url))

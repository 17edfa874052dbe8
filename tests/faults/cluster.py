"""The system under test: one node on SQLite or three on PostgreSQL, two orgs, and a receiver."""

import asyncio
import os
import random
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from unittest.mock import patch

import aiohttp

from tests.faults.client import Client
from tests.faults.journal import Journal, Watch
from tests.faults.machine import WallClock, remove_faketime_leftovers, small_disk
from tests.faults.nodes import Launcher, Node
from tests.faults.receiver import Receiver
from tests.faults.relay import Relay
from tests.support.postgres import PostgresServer
from tests.support.server import MASTER_KEY
from vigil.db.store import choose_engine, open_store
from vigil.orgs.orgs import create_org
from vigil.times import Clock

RETRY_SCHEDULE = ["50ms", "100ms", "200ms", "300ms", "400ms"]
# A cluster that would lose commits in a crash, were VIGIL not to ask for more.
_POSTGRES_SETTINGS = ["fsync=on", "synchronous_commit=off"]


class SupervisedPostgres(PostgresServer):
    def __init__(self, folder, variables, *settings, standby_of=None):
        super().__init__(*_POSTGRES_SETTINGS, *settings, parent=folder, standby_of=standby_of)
        self._variables = variables

    def start(self):
        with patch.dict(os.environ, self._variables):
            super().start()

    def stop(self, *how):
        super().stop(*how)
        remove_faketime_leftovers(self.process.pid)


class Cluster(AsyncExitStack):
    def __init__(self, plan, report):
        super().__init__()
        self.plan = plan
        self.report = report
        self.chance = random.Random(plan.seed)
        self.watch = Watch(plan.patience)
        self.lease_seconds = 2 * plan.delivery_timeout + 3
        self.postgres = self.standby = self.relay = self.node_clock = self.database_clock = None

    async def start(self):
        plan = self.plan
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="vigil-faults-")))
        self.folder.chmod(0o755)  # PostgreSQL may run as another user
        if plan.small_disk:
            self.enter_context(small_disk(self.folder))
        variables = {"VIGIL_MASTER_KEY": MASTER_KEY}
        if plan.stepped_clocks:
            self.node_clock = WallClock(self.folder / "node-clock")
            variables |= self.node_clock.variables
        launcher = Launcher(variables, plan.breaks)
        self.callback(remove_faketime_leftovers, launcher.pid)
        self.callback(launcher.close)
        urls = await self._start_postgres() if plan.engine == "postgres" else [None]
        self.journals = self._create_orgs(urls[-1])
        self.receiver = await self.enter_async_context(Receiver(self.report))
        self.nodes = [Node(launcher, self._arguments(url), self.report) for url in urls]
        for node in self.nodes:
            self.push_async_callback(node.kill)
        await asyncio.gather(*map(self.start_node, self.nodes))
        session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(plan.patience))
        await self.enter_async_context(session)
        self.client = Client(session, self.nodes, self.watch, self.report, self.chance)

    async def start_node(self, node):
        await self.watch.until(node.start, "a node to start")

    async def _start_postgres(self):
        """Returns each node's URL. The first goes through the relay."""
        variables = {}
        if self.plan.stepped_clocks:
            self.database_clock = WallClock(self.folder / "database-clock")
            variables = self.database_clock.variables
        settings = [f"max_wal_size={64 if self.plan.small_disk else 256}MB"]
        if self.plan.standby:
            settings.append("synchronous_standby_names=*")
        self.postgres = self.enter_context(SupervisedPostgres(self.folder, variables, *settings))
        self.relay = await self.enter_async_context(Relay(self.postgres.port))
        url = self.postgres.url()
        relayed = self.relay.instead_of(url)
        if self.plan.standby:
            standby = SupervisedPostgres(self.folder, variables, standby_of=self.postgres)
            self.standby = self.enter_context(standby)
            url = self.postgres.url(then=standby)
        return [relayed, url, url]

    def _create_orgs(self, url):
        store = open_store(choose_engine(self.folder / "data", url, Clock()), MASTER_KEY)
        with store.direct(write=True) as tx:
            return [Journal(slug, create_org(tx, slug).key) for slug in ("acme", "globex")]

    def _arguments(self, url):
        return [
            *("serve", "--dev", "--port", "0", "--data-dir", str(self.folder / "data")),
            *("--delivery-timeout", f"{self.plan.delivery_timeout}s"),
            *("--retry-schedule", ",".join(RETRY_SCHEDULE)),
            *(("--database-url", url) if url else ()),
        ]

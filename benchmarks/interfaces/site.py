"""A server to time things against: a small one, or one with a long history and a crowded org."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args

from benchmarks.harness.api import Api, each
from benchmarks.harness.load import Connection, connections
from benchmarks.harness.processes import PATIENCE_SECONDS
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.server import Keys, Server, scratch_database, serve
from benchmarks.pages_fill import SEEDED, grow, seed
from vigil.admin.access import Place
from vigil.admin.move import copy_to_postgres
from vigil.cli.output import progress
from vigil.db.store import choose_engine, open_store
from vigil.times import Clock
from vigil.webhooks.names import GateEvent
from vigil.webhooks.registry import MAX_ACTIVE

T = TypeVar("T")

VIGIL = str(Path(sys.executable).with_name("vigil"))
CROWD = MAX_ACTIVE - 5  # leaves room for the webhooks that trials make


def policy(rules: int, comment: str = "") -> dict[str, Any]:
    """The tool "pass" passes, and any other is held."""
    first = {"id": "work", "when": 'tool.endsWith("pass")', "then": "pass", "reason": f"{comment}."}
    others = [
        {"id": f"r{n}", "when": f'tool == "pay{n}" && args.amount > {n}', "then": "deny"}
        for n in range(1, rules)
    ]
    return {"default": "hold", "hold_timeout": "1d", "rules": [first, *others]}


@dataclass
class Original:
    """A stopped SQLite database, of which each site serves a copy."""

    large: bool
    folder: Path
    receiver: Receiver
    keys: Keys = field(default_factory=Keys.random)
    checkpoints: str = ""
    busy_webhook: int = 0
    newest_webhook: int = 0  # it gets every event, so nothing is under way once it has them all

    async def fill(self, actions: int) -> None:
        async with serve(data_dir=self.folder, keys=self.keys) as server:
            seeded = await seed(server, self.receiver)
        store = open_store(choose_engine(self.folder, None, Clock()), self.keys.master)
        grow(store, seeded, actions if self.large else SEEDED)
        self.busy_webhook = seeded.busy_webhook
        async with serve(data_dir=self.folder, keys=self.keys) as server:
            await each(self._join(server, n) for n in range(CROWD if self.large else 1))
            newest = {"url": self.receiver.url(0), "events": get_args(GateEvent)}
            self.newest_webhook = (await server.api.call("POST", "/webhooks", newest))["id"]
            await server.api.call("PUT", "/policy", policy(1000 if self.large else 1))

    async def _join(self, server: Server, number: int) -> None:
        """Adds a key, an agent, a webhook for collapses, and a kept checkpoint."""
        api, agent = server.api, await server.agent(f"member-{number}")
        await agent.call("POST", "/actions", {"tool": "pass", "args": {}})
        webhook = {"url": self.receiver.url(number), "events": ["gate.collapse"]}
        await api.call("POST", "/webhooks", webhook)
        headers = {"Authorization": f"Bearer {api.key}"}
        async with api.session.get(f"{api.url}/ledger/checkpoint", headers=headers) as answer:
            note = await answer.text()
        self.checkpoints += note

    def copy(self, parent: Path, database_url: str | None = None) -> Path:
        folder = Path(tempfile.mkdtemp(dir=parent))
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        if database_url:
            copy_to_postgres(Place(folder, None, self.keys.master), database_url, progress)
        return folder


@dataclass
class Site:
    original: Original
    folder: Path
    postgres: str | None  # the server, on which scratch databases are made
    database_url: str | None
    data_dir: Path
    api: Api
    agent: Api
    link: Connection
    lasting: AsyncExitStack
    passing: AsyncExitStack = field(default_factory=AsyncExitStack)  # ends with each trial
    kept: dict[str, Any] = field(default_factory=dict)

    def pick(self, small: T, large: T) -> T:
        return large if self.original.large else small

    def env(self, *, as_agent: bool = False) -> dict[str, str]:
        env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        env |= {"VIGIL_URL": self.api.url, "VIGIL_AGENT_KEY": self.agent.key}
        master = dict.fromkeys(
            ("VIGIL_MASTER_KEY", "VIGIL_NEW_MASTER_KEY"), self.original.keys.master
        )
        return env if as_agent else {**env, **master, "VIGIL_API_KEY": self.api.key}

    async def settle(self) -> None:
        """Removes a trial's webhooks and waits for its deliveries, which would slow the next."""
        await self.passing.aclose()
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                [last] = (await self.api.call("GET", "/webhooks?limit=1"))["items"]
                if last["active"] and last["id"] > self.original.newest_webhook:
                    await self.api.call("DELETE", f"/webhooks/{last['id']}")
                newest = await self.api.call("GET", f"/webhooks/{self.original.newest_webhook}")
                if not any(webhook["pending"] for webhook in (last, newest)):
                    return
                await asyncio.sleep(0.01)


@asynccontextmanager
async def open_site(original: Original, postgres: str | None, on_it: bool) -> AsyncIterator[Site]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vigil-bench-")))
        url = await enter(scratch_database(postgres)) if postgres and on_it else None
        data_dir = original.copy(folder, url)
        server = await enter(serve(database_url=url, data_dir=data_dir, keys=original.keys))
        [link] = await enter(connections(server.urls, 1))
        agent = await server.agent("timed")
        yield Site(original, folder, postgres, url, data_dir, server.api, agent, link, stack)

"""A real `vigil serve`, with default settings except that receivers may be on loopback.

async with serve() as server:
    await server.api.call("PUT", "/policy", {"default": "pass"})
    agent = await server.agent("billing-agent")
    await agent.call("POST", "/actions", {"tool": "get_balance", "args": {}})
"""

import asyncio
import base64
import secrets
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.harness.api import Api, connect
from benchmarks.harness.processes import LOOPBACK, Child, free_port, spawn


@dataclass(frozen=True)
class Keys:
    admin: str
    master: str

    @classmethod
    def random(cls) -> "Keys":
        return cls(secrets.token_urlsafe(32), base64.b64encode(secrets.token_bytes(32)).decode())


@dataclass(frozen=True)
class Server:
    api: Api  # With the admin key, to the first node.
    urls: list[str]
    pids: list[int]
    startup_seconds: float

    async def agent(self, agent_id: str) -> Api:
        wanted = {"name": f"key-{secrets.token_hex(4)}", "scopes": ["agent"], "agent_id": agent_id}
        return self.api.using((await self.api.call("POST", "/keys", wanted))["key"])


@asynccontextmanager
async def serve(
    *,
    database_url: str | None = None,
    nodes: int = 1,
    data_dir: Path | None = None,
    keys: Keys | None = None,
    python: str = sys.executable,
) -> AsyncIterator[Server]:
    """By default on SQLite in a temporary folder, which TMPDIR should put on a real disk."""
    keys = keys or Keys.random()
    env = {"VIGIL_ADMIN_KEY": keys.admin, "VIGIL_MASTER_KEY": keys.master}
    if database_url:
        env["VIGIL_DATABASE_URL"] = database_url
    async with AsyncExitStack() as stack:
        folder = data_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="vigil-bench-"))
        command = [python, "-m", "vigil", "serve", "--dev", "--data-dir", str(folder)]
        began = time.perf_counter()
        children: dict[int, Child] = {}
        while len(children) < nodes:
            if (port := free_port()) not in children:
                node = spawn(*command, "--port", str(port), env=env)
                children[port] = await stack.enter_async_context(node)
        await asyncio.gather(*(child.listening(port) for port, child in children.items()))
        urls = [f"http://{LOOPBACK}:{port}" for port in children]
        api = await stack.enter_async_context(connect(urls[0], keys.admin))
        await api.call("GET", "/healthz")
        pids = [child.pid for child in children.values()]
        yield Server(api, urls, pids, time.perf_counter() - began)


@asynccontextmanager
async def scratch_database(server_url: str) -> AsyncIterator[str]:
    """The URL of a new PostgreSQL database, which is dropped afterwards."""
    import psycopg  # An extra: SQLite runs do without it.

    name = f"vigil_bench_{secrets.token_hex(4)}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")

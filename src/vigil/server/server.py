"""Wires a server together, runs it, and stops it in order."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import msgspec
from aiohttp import web
from aiohttp.abc import AbstractResolver

from vigil.db.database import Database
from vigil.db.sqlite import Sqlite
from vigil.db.store import choose_engine, open_store
from vigil.gate.decisions.gate import Gate
from vigil.gate.records.unit_of_work import Decided
from vigil.gate.reviews.failover import void_releases_after_failovers
from vigil.gate.shadow.judge import Access
from vigil.gate.shadow.runner import ShadowRunner
from vigil.orgs.orgs import create_first_org
from vigil.server import jobs
from vigil.server.api import add_api
from vigil.server.console import add_console
from vigil.server.discovery import declared_in
from vigil.server.door.admission import Door
from vigil.server.door.connections import Connection, listen
from vigil.server.logs import AttemptLog
from vigil.server.metrics import Meters
from vigil.server.services import Services
from vigil.server.settings import Settings
from vigil.server.sso.checks import Checks
from vigil.times import SECOND, Clock
from vigil.webhooks.dispatch.dispatcher import Dispatcher
from vigil.webhooks.outbox.queue import clear_leases
from vigil.webhooks.transport.sender import Sender

_STOP_SECONDS = 3

# aiohttp logs a malformed request by quoting it, key and all.
_silenced = logging.getLogger("vigil.http")
_silenced.disabled = True


@dataclass
class Server:
    url: str
    services: Services
    first_key: str | None  # the admin key, if this start created the first org
    background: asyncio.Task[None]  # Only a fault ends this task.


@asynccontextmanager
async def running_server(
    settings: Settings, clock: Clock | None = None, resolver: AbstractResolver | None = None
) -> AsyncIterator[Server]:
    clock = clock or Clock()
    async with AsyncExitStack() as stack:
        engine = choose_engine(settings.data_dir, settings.database_url, clock)
        if isinstance(engine, Sqlite):
            stack.enter_context(engine.exclusive())
        # The port is opened before the first key is made, or a taken port would lose that key.
        listener = stack.enter_context(listen(settings.host, settings.port))
        url = _url(settings.host, listener.getsockname()[1])
        store = await asyncio.to_thread(open_store, engine, settings.master_key)
        db = Database(store)
        stack.push_async_callback(db.close)
        public_url = settings.public_url or url
        sender = Sender(
            settings.allowed_networks,
            settings.delivery_timeout / SECOND,
            clock,
            resolver,
            public_url=public_url,
            proxy=settings.proxy,
            proxy_checks_addresses=settings.proxy_checks_addresses,
        )
        stack.push_async_callback(sender.close)
        void_releases_after_failovers(db)
        gate = Gate(db, clock)
        stack.push_async_callback(gate.close)
        keyring = msgspec.json.encode(store.sealer.keyring)
        shadow = ShadowRunner(db, Access(settings.data_dir, settings.database_url, keyring), clock)
        stack.push_async_callback(shadow.close)
        dispatcher = store.node.lanes = Dispatcher(db, sender, settings.retry_schedule)
        stack.push_async_callback(dispatcher.drain)
        door = Door(settings.key_storage, clock)
        meters = Meters(clock)
        db.listen(Decided, meters.count)
        services = Services(
            settings, public_url, clock, door, db, gate, shadow, sender, dispatcher, meters
        )
        if settings.provider:
            from vigil.server.sso.provider import Provider

            services.provider = Provider(settings.provider, clock)
            stack.push_async_callback(services.provider.close)
            services.checks = Checks(db, services.provider)
            stack.push_async_callback(services.checks.close)
        attempt_log = AttemptLog(len(settings.retry_schedule) + 1)
        dispatcher.observers += [meters.observe, attempt_log.observe]
        runner = _runner(services)
        with store.direct(write=True) as tx:
            first_key = create_first_org(tx, settings.org, settings.admin_key)
            if isinstance(engine, Sqlite):
                clear_leases(tx)

        background = asyncio.create_task(_work(services))
        stack.push_async_callback(_cancel, background)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        stack.callback(gate.waiters.dismiss)
        new_handler = runner.server
        assert new_handler
        accepting = await asyncio.get_running_loop().create_server(
            lambda: Connection(door.connections, new_handler()), sock=listener, backlog=1024
        )
        stack.callback(accepting.close)
        yield Server(url, services, first_key.key if first_key else None, background)


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _runner(services: Services) -> web.AppRunner:
    app = web.Application()
    add_console(app, services)
    add_api(app, services)
    return web.AppRunner(
        app,
        access_log=None,
        logger=_silenced,
        auto_decompress=False,
        handler_cancellation=True,  # A client that has hung up must not use a release.
        shutdown_timeout=_STOP_SECONDS,
    )


async def _work(services: Services) -> None:
    services.running = True
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(services.dispatcher.run())
            for job in declared_in(jobs.__name__, jobs.Job):
                tasks.create_task(job.run(services))
    finally:
        services.running = False


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])

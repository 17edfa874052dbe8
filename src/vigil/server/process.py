"""A server as a process: its limits, its signals and its exit."""

import asyncio
import gc
import logging
import resource
import signal
import sys
from collections.abc import Awaitable, Callable

import uvloop

from vigil.server.server import Server, running_server
from vigil.server.settings import Settings

log = logging.getLogger("vigil.server")

_WANTED_OPEN_FILES = 10_240  # the most that macOS grants
# After each query, a database thread may wait this long for the GIL while its org is locked.
_SWITCH_SECONDS = 0.0002


def run(settings: Settings, started: Callable[[Server], Awaitable[bool | None]]) -> bool:
    """Serves until a signal, or until `started` returns true. False if a fault stopped it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _WANTED_OPEN_FILES:
        wanted = _WANTED_OPEN_FILES if hard < 0 else min(hard, _WANTED_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    sys.setswitchinterval(_SWITCH_SECONDS)
    return uvloop.run(_serve(settings, started))


async def _serve(settings: Settings, started: Callable[[Server], Awaitable[bool | None]]) -> bool:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with running_server(settings) as server:
        # What start-up built lives for good and requests make few cycles, so collect rarely.
        gc.freeze()
        gc.set_threshold(10_000, 20, 100)
        server.background.add_done_callback(lambda _: stop.set())
        if not await started(server):
            await stop.wait()
        if server.background.done():
            log.critical("stopping after a fault", exc_info=server.background.exception())
            return False
        log.info("stopping")
    return True

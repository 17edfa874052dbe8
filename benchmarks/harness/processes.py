"""Start child processes, and measure the memory and CPU of whole process trees (Linux)."""

import asyncio
import os
import signal
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import IO

import psutil

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 60


class BenchmarkError(Exception):
    """A run that cannot give a trustworthy figure."""


@dataclass
class Child:
    process: asyncio.subprocess.Process
    log: IO[bytes]

    @property
    def pid(self) -> int:
        return self.process.pid

    async def listening(self, port: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.returncode is None and time.monotonic() < deadline:
            with suppress(ConnectionRefusedError), socket.create_connection((LOOPBACK, port)):
                return
            await asyncio.sleep(0.01)
        self.log.seek(0)
        output = self.log.read()[-2000:].decode(errors="replace")
        raise BenchmarkError(f"nothing came to listen on port {port}:\n{output}")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@asynccontextmanager
async def spawn(*command: str, env: Mapping[str, str] | None = None) -> AsyncIterator[Child]:
    """Run a command for the length of the block, without the caller's own VIGIL settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("VIGIL_")}
    with tempfile.TemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            *command,
            env={**inherited, **(env or {})},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            yield Child(process, log)
        finally:
            with suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(process.wait(), 20)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


def _trees(roots: Iterable[int]) -> set[psutil.Process]:
    parents = [psutil.Process(pid) for pid in roots]
    return {*parents, *(child for parent in parents for child in parent.children(recursive=True))}


def memory_mb(roots: Iterable[int]) -> float:
    """Proportional set size, so that pages which processes share are counted once."""
    total = 0
    for process in _trees(roots):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def cpu_seconds(roots: Iterable[int]) -> float:
    total = 0.0
    for process in _trees(roots):
        with suppress(psutil.NoSuchProcess):
            used = process.cpu_times()
            total += used.user + used.system + used.children_user + used.children_system
    return total


@dataclass
class Usage:
    peak_mb: float = 0
    cpu_seconds: float = 0


@asynccontextmanager
async def watch_usage(roots: list[int]) -> AsyncIterator[Usage]:
    """Peak memory and CPU time of these processes and their descendants during the block."""
    usage = Usage()

    async def sample() -> None:
        usage.peak_mb = max(usage.peak_mb, await asyncio.to_thread(memory_mb, roots))

    async def keep_sampling() -> None:
        pause = 0.5
        while True:
            await asyncio.sleep(pause)
            began = time.perf_counter()
            await sample()
            # Reading many processes is costly, and must not slow the system that has many.
            pause = max(0.5, 30 * (time.perf_counter() - began))

    cpu_before = cpu_seconds(roots)
    sampler = asyncio.create_task(keep_sampling())
    try:
        yield usage
    finally:
        sampler.cancel()
    usage.cpu_seconds = cpu_seconds(roots) - cpu_before
    await sample()

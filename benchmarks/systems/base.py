"""What every driver offers, and the settings that say where a system runs."""

import asyncio
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.harness.api import Api
from benchmarks.harness.load import Request
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.receiver import Receiver


@dataclass
class System(ABC):
    api: Api
    urls: list[str]
    pids: list[int]  # Roots of all its processes, database and broker too; empty if unknown.

    @abstractmethod
    def webhooks(
        self, receiver: Receiver, count: int, ca: str | None = None
    ) -> AbstractAsyncContextManager[Request]:
        """Subscribe `count` webhooks. Gives the request that publishes one event to them all."""


class Service(msgspec.Struct, forbid_unknown_fields=True):
    """A program that someone else runs: one table of the `--services` file."""

    url: str
    key: str = ""
    pid_files: list[str] = []
    before: str = ""
    after: str = ""

    @asynccontextmanager
    async def running(self, ca_file: Path) -> AsyncIterator[list[int]]:
        """Run `before` and `after` around the block, so that no idle system takes another's CPU."""
        try:
            await _shell(self.before, ca_file)
            yield [int(Path(file).read_text().split()[0]) for file in self.pid_files]
        finally:
            await _shell(self.after, ca_file)


async def _shell(command: str, ca_file: Path) -> None:
    if command:
        env = {**os.environ, "SSL_CERT_FILE": str(ca_file)}
        process = await asyncio.create_subprocess_shell(command, env=env, stdout=sys.stderr)
        if code := await process.wait():
            raise BenchmarkError(f"`{command}` exited with {code}")

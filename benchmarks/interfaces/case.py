"""What is timed, and the clock that times it."""

import asyncio
import subprocess
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from benchmarks.harness.processes import PATIENCE_SECONDS, BenchmarkError
from benchmarks.interfaces.site import Site

T = TypeVar("T")
Trial = Callable[[Site], Awaitable[float]]  # sets up, then returns the seconds of the timed part

SQLITE, POSTGRES = "SQLite", "PostgreSQL"


class Case(NamedTuple):
    name: str
    trial: Trial
    floor: Trial  # the least that such a thing could cost; it runs after each trial
    engines: Sequence[str] = (SQLITE, POSTGRES)
    sized: bool = True  # false if no input or state could make it work harder


def check(success: object, answer: object) -> None:
    if not success:
        raise BenchmarkError(f"it did not succeed: {str(answer)[-500:]}")


async def timed(work: Awaitable[T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = await work
    return time.perf_counter() - began, result


async def run(
    command: Sequence[str], env: Mapping[str, str], stdin: bytes = b""
) -> tuple[float, bytes]:
    """A process's whole life, and its output. It must exit with 0."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    began = time.perf_counter()
    process = await asyncio.create_subprocess_exec(*command, env=env, **pipes)
    try:
        out, err = await asyncio.wait_for(process.communicate(stdin), PATIENCE_SECONDS)
    finally:
        if process.returncode is None:
            process.kill()
    seconds = time.perf_counter() - began
    check(process.returncode == 0, (out + err).decode(errors="replace"))
    return seconds, out

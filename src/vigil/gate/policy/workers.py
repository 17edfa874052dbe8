"""Hands costly jobs to worker processes, which start when needed and leave when idle."""

import asyncio
import pickle
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from vigil.errors import Refusal, Unavailable
from vigil.limits import ProcessorShare

T = TypeVar("T")

MAX_WORKERS = 2
DEADLINE_SECONDS = 25  # This includes the wait for a free worker.
IDLE_SECONDS = 30

# A job brings these on itself, by running out of processor time, of memory or of stack.
_OWN_FAULTS = {-signal.SIGPROF, -signal.SIGABRT, -signal.SIGSEGV}


class TooCostly(Unavailable):
    """The job's own cost ended its worker."""


class Workers:
    def __init__(self) -> None:
        self._free = asyncio.Semaphore(MAX_WORKERS)
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._started: list[Process] = []
        self._jobs: set[asyncio.Task[Any]] = set()

    async def run(self, share: ProcessorShare, function: Callable[..., T], *arguments: object) -> T:
        """Raises the function's own refusal, or `Unavailable` if no worker gave an answer."""
        job = asyncio.create_task(self._run(share, function, arguments))
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        # A caller that hangs up still uses its turn, or it could make workers restart without end.
        answer: T | Refusal = await asyncio.shield(job)
        if isinstance(answer, Refusal):
            raise answer
        return answer

    async def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        for process in self._started:
            self._retire(process)
        await asyncio.gather(*(process.wait() for process in self._started))

    async def _run(self, share: ProcessorShare, *job: object) -> Any:
        try:
            async with share.worker_turn(), asyncio.timeout(DEADLINE_SECONDS), self._free:
                return await self._ask(await self._worker(), job)
        except TimeoutError:
            return Unavailable(f"no worker process judged the call in {DEADLINE_SECONDS} s")
        except OSError as error:
            return Unavailable("a worker process could not be started", error)
        except Refusal as refusal:
            return refusal

    async def _worker(self) -> Process:
        while self._idle:
            process, retirement = self._idle.popitem()
            retirement.cancel()
            if process.returncode is None:
                return process
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.worker"),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,  # A crash's message can quote arguments.
        )
        self._started = [*(each for each in self._started if each.returncode is None), process]
        return process

    async def _ask(self, process: Process, job: object) -> Any:
        assert process.stdin and process.stdout
        try:
            pickled = pickle.dumps(job)
            process.stdin.writelines([b"%d\n" % len(pickled), pickled])
            length = int(await process.stdout.readuntil())
            answer = pickle.loads(await process.stdout.readexactly(length))
        except (asyncio.IncompleteReadError, OSError, RuntimeError):
            status = await process.wait()
            fault = TooCostly if status in _OWN_FAULTS else Unavailable
            raise fault("a worker process ended", f"its exit status was {status}") from None
        except BaseException:
            self._retire(process)
            raise
        loop = asyncio.get_running_loop()
        self._idle[process] = loop.call_later(IDLE_SECONDS, self._retire, process)
        return answer

    def _retire(self, process: Process) -> None:
        if retirement := self._idle.pop(process, None):
            retirement.cancel()
        with suppress(ProcessLookupError):
            process.kill()

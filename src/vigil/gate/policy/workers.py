"""Hands costly calls to worker processes, which start when needed and leave when idle."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from weakref import WeakValueDictionary

import msgspec

from vigil import jsontext
from vigil.gate.policy.model import Call, Verdict
from vigil.gate.policy.rules import Policy

MAX_WORKERS = 2
DEADLINE_SECONDS = 15  # waiting for a worker included
IDLE_SECONDS = 30


class Workers:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_WORKERS)
        # An agent has one call at a time in the queue, so it cannot occupy every worker.
        self._turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._started: list[Process] = []

    async def judge(self, policy: Policy, call: Call, bii: float) -> Verdict | None:
        """None if no worker gave an answer in time."""
        turn = self._turns.setdefault((policy.digest, call.agent_id), asyncio.Lock())
        try:
            async with asyncio.timeout(DEADLINE_SECONDS), turn, self._slots:
                body = jsontext.encode([call.agent_id, call.tool, call.args, call.context, bii])
                return await self._ask(await self._worker(), policy.document, body)
        except (OSError, RuntimeError, msgspec.DecodeError):  # timed out, or the worker died
            return None

    async def close(self) -> None:
        for process in self._started:
            self._retire(process)
        await asyncio.gather(*(process.wait() for process in self._started))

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
            stderr=DEVNULL,  # a crash's message can quote arguments
        )
        self._started = [*(each for each in self._started if each.returncode is None), process]
        return process

    async def _ask(self, process: Process, document: bytes, body: bytes) -> Verdict:
        assert process.stdin and process.stdout
        try:
            process.stdin.write(b"%d %d\n%b%b" % (len(document), len(body), document, body))
            verdict = msgspec.json.decode(await process.stdout.readline(), type=Verdict)
        except BaseException:
            self._retire(process)
            raise
        loop = asyncio.get_running_loop()
        self._idle[process] = loop.call_later(IDLE_SECONDS, self._retire, process)
        return verdict

    def _retire(self, process: Process) -> None:
        if retirement := self._idle.pop(process, None):
            retirement.cancel()
        with suppress(ProcessLookupError):
            process.kill()

"""Group commit: takes all waiting work, commits once, then answers."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from vigil.db.store import Store, rolled_back_on_error
from vigil.db.tx import Tx
from vigil.errors import Refusal, Unavailable

log = logging.getLogger("vigil.db")

T = TypeVar("T")

# Handles one org's items, with one result each. An exception as a result refuses that item
# alone, which must then have written nothing. Once `tx.full`, it may leave the rest for later.
Operation = Callable[[Tx, int, list[Any]], Sequence[Any]]

_MOST_WAITING_BYTES = 64 * 2**20
JOB_BYTES = 4096
_LARGEST_GROUP = 512
STUCK_SECONDS = 15
_SMALL_LOAD = 8
_QUICK_SYNC_SECONDS = 0.001


@dataclass(slots=True)
class Job:
    operation: Operation
    org_id: int
    item: Any
    size: int
    answer: asyncio.Future[Any]


@dataclass(slots=True)
class _Applied:
    results: list[tuple[Job, Any]]
    left: list[Job]
    notices: list[object]
    load: int = 0


class Writer:
    def __init__(self, store: Store, announce: Callable[[object], None]) -> None:
        self._store = store
        self._announce = announce
        self._connection = store.engine.connect()
        self._thread = ThreadPoolExecutor(1, "vigil-writer")
        self._loop = asyncio.get_running_loop()
        self._urgent: deque[Job] = deque()
        self._grouped: deque[Job] = deque()
        self._alone: deque[Job] = deque()
        self.waiting_bytes = 0
        self._last_sync_seconds = 0.0
        self._draining: asyncio.Task[None] | None = None

    def submit(
        self,
        operation: Operation,
        org_id: int,
        item: Any,
        *,
        size: int = 0,
        alone: bool = False,
        urgent: bool = False,
    ) -> asyncio.Future[Any]:
        """Cancelling the future withdraws the work, unless its transaction has begun."""
        if self.waiting_bytes > _MOST_WAITING_BYTES and not urgent:
            raise Unavailable("the server is overloaded; try again shortly")
        job = Job(operation, org_id, item, size + JOB_BYTES, self._loop.create_future())
        self.waiting_bytes += job.size
        (self._urgent if urgent else self._alone if alone else self._grouped).append(job)
        if self._draining is None:
            self._draining = self._loop.create_task(self._drain())
        return job.answer

    async def close(self) -> None:
        if self._draining:
            await self._draining
        await self._loop.run_in_executor(self._thread, self._connection.close)
        self._thread.shutdown()

    async def _drain(self) -> None:
        try:
            while self._urgent or self._grouped or self._alone:
                for job in self._take(self._urgent, _LARGEST_GROUP):
                    await self._commit([job])
                group = self._take(self._grouped, _LARGEST_GROUP)
                # A second thread would fight the loop for the interpreter at every statement, so
                # where statements do not wait on a network, only the sync is handed to it.
                await self._commit(group, on_loop=self._store.engine.in_process)
                await self._commit(self._take(self._alone, 1))
                # The loop may not have turned. A thread, though, can go on while answers go out.
                if self._store.engine.in_process:
                    await asyncio.sleep(0)
        finally:
            self._draining = None

    def _take(self, line: deque[Job], most: int) -> list[Job]:
        jobs = [line.popleft() for _ in range(min(most, len(line)))]
        self.waiting_bytes -= sum(job.size for job in jobs)
        return jobs

    async def _commit(self, jobs: list[Job], *, on_loop: bool = False) -> None:
        jobs = [job for job in jobs if not job.answer.done()]
        if not jobs:
            return
        try:
            if on_loop:
                applied = self._apply(jobs)
                # With little else to do and a quick disk, the hand-over would cost the most.
                if applied.load <= _SMALL_LOAD and self._last_sync_seconds < _QUICK_SYNC_SECONDS:
                    self._finish()
                else:
                    await self._in_thread(jobs, self._finish)
            else:
                applied = await self._in_thread(jobs, lambda: self._apply_and_finish(jobs))
        except Unavailable as fault:
            # If it struck the commit itself, the outcome is unknown: never run the work again.
            log.error("a write failed: %s", fault.__cause__ or fault)
            _fail(jobs, fault)
        except Exception as error:
            if len(jobs) == 1:
                _fail(jobs, error)
                return
            for job in jobs:  # rolled back, so each can be tried by itself
                await self._commit([job])
        else:
            self._answer(applied)
            if self._connection.needs_upkeep():
                await self._in_thread([], self._connection.upkeep)

    async def _in_thread(self, jobs: list[Job], step: Callable[[], T]) -> T:
        self._watchdog = self._loop.call_later(STUCK_SECONDS, self._give_up, jobs)
        try:
            return await self._loop.run_in_executor(self._thread, step)
        finally:
            self._watchdog.cancel()

    def _give_up(self, jobs: list[Job]) -> None:
        _fail(
            [*jobs, *self._urgent, *self._grouped, *self._alone],
            Unavailable("the database is stuck"),
        )
        self._watchdog = self._loop.call_later(1, self._give_up, jobs)

    def _apply_and_finish(self, jobs: list[Job]) -> _Applied:
        applied = self._apply(jobs)
        self._finish()
        return applied

    def _apply(self, jobs: list[Job]) -> _Applied:
        groups: dict[tuple[int, Operation], list[Job]] = {}
        # Orgs are locked in the order of their ids, so that nodes cannot deadlock.
        for job in sorted(jobs, key=lambda job: job.org_id):
            groups.setdefault((job.org_id, job.operation), []).append(job)
        with rolled_back_on_error(self._connection):
            tx = self._store.begin(self._connection, write=True)
            applied = _Applied([], [], tx.notices)
            for (org_id, operation), group in groups.items():
                results = operation(tx, org_id, [job.item for job in group])
                applied.results += zip(group, results, strict=False)
                applied.left += group[len(results) :]
            tx.finish()
        applied.load = tx.load
        return applied

    def _finish(self) -> None:
        began = time.monotonic()
        with rolled_back_on_error(self._connection):
            self._connection.commit()
        self._last_sync_seconds = time.monotonic() - began

    def _answer(self, applied: _Applied) -> None:
        for notice in applied.notices:
            self._announce(notice)
        for job, result in applied.results:
            if isinstance(result, Exception):
                _fail([job], result)
            elif not job.answer.done():
                job.answer.set_result(result)
        self._grouped.extendleft(reversed(applied.left))
        self.waiting_bytes += sum(job.size for job in applied.left)


def _fail(jobs: list[Job], error: Exception) -> None:
    if isinstance(error, Refusal):
        # Its frames lead back to it, and would keep every job's body until the next collection.
        error.__traceback__ = error.__cause__ = error.__context__ = None
    for job in jobs:
        if not job.answer.done():
            job.answer.set_exception(error)

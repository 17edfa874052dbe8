"""Turns a group of jobs into one transaction, on a connection and a thread of its own."""

import asyncio
import time
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from vigil.db.engine import Busy
from vigil.db.store import Store, rolled_back_on_error
from vigil.db.tx import Tx

T = TypeVar("T")

# An operation gives one result for each of an org's items. An exception as a result refuses only
# that item, which must have written nothing. Once `tx.full` is true, the rest may be left out.
Operation = Callable[[Tx, int, list[Any]], Sequence[Any]]

_SMALL_LOAD = 8
_QUICK_SYNC_SECONDS = 0.001


@dataclass(slots=True)
class Job:
    operation: Operation
    org_id: int  # 0 if it has none, or until a job that runs alone has met its org's lock
    item: Any
    size: int
    alone: bool
    urgent: bool
    submitted: float
    answer: asyncio.Future[Any]


@dataclass(slots=True)
class Applied:
    results: list[tuple[Job, Any]]
    left: list[Job]
    announcements: list[object]
    load: int = 0


class Committer:
    def __init__(self, store: Store, lock_seconds: float, shunned: Container[int] = ()) -> None:
        """It waits `lock_seconds` for a lock, and not at all for that of a `shunned` org."""
        self.connection = store.engine.connect(lock_seconds)
        self.in_thread_since: float | None = None
        self._store = store
        self._shunned = shunned
        self._thread = ThreadPoolExecutor(1, "vigil-writer")
        self._loop = asyncio.get_running_loop()
        self._last_sync_seconds = 0.0
        self._org_id = 0

    async def commit(self, jobs: list[Job]) -> Applied:
        """After an error all was rolled back, unless it is an `Unavailable` other than `Busy`."""
        self._org_id = jobs[0].org_id
        try:
            # A second thread would fight the loop for the interpreter at every statement, so
            # where statements do not wait on a network, only the sync is handed to it.
            if self._store.engine.in_process and not jobs[0].alone:
                applied = self._apply(jobs)
                # A small commit on a quick disk stays here: a thread would add 10% to the latency.
                if applied.load <= _SMALL_LOAD and self._last_sync_seconds < _QUICK_SYNC_SECONDS:
                    self._finish(applied)
                else:
                    await self._in_thread(lambda: self._finish(applied))
            else:
                applied = await self._in_thread(lambda: self._finish(self._apply(jobs)))
        except Busy as busy:
            busy.org_id = self._org_id
            raise
        self._store.engine.check_files()
        return applied

    async def upkeep(self) -> None:
        if self.connection.needs_upkeep():
            await self._in_thread(self.connection.upkeep)

    async def close(self) -> None:
        await self._in_thread(self.connection.close)
        self._thread.shutdown()

    async def _in_thread(self, step: Callable[[], T]) -> T:
        self.in_thread_since = time.monotonic()
        try:
            return await self._loop.run_in_executor(self._thread, step)
        finally:
            self.in_thread_since = None

    def _apply(self, jobs: list[Job]) -> Applied:
        groups: dict[tuple[int, Operation], list[Job]] = {}
        # Orgs are locked in the order of their ids, so that nodes cannot deadlock.
        for job in sorted(jobs, key=lambda job: job.org_id):
            groups.setdefault((job.org_id, job.operation), []).append(job)
        with rolled_back_on_error(self.connection):
            tx = Tx(self.connection, self._store.sealer, self._store.node, write=True)
            tx.before_org_lock = self._enter
            applied = Applied([], [], tx.announcements)
            for (org_id, operation), group in groups.items():
                self._enter(org_id)
                results = operation(tx, org_id, [job.item for job in group])
                applied.results += zip(group, results, strict=False)
                applied.left += group[len(results) :]
            tx.finish()
        applied.load = tx.load
        return applied

    def _enter(self, org_id: int) -> None:
        self._org_id = org_id
        if org_id and org_id in self._shunned:
            raise Busy(f"org {org_id} is still locked")

    def _finish(self, applied: Applied) -> Applied:
        began = time.monotonic()
        with rolled_back_on_error(self.connection):
            self.connection.commit()
        self._last_sync_seconds = time.monotonic() - began
        return applied

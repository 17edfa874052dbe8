"""Group commit: takes all waiting work, commits once, then answers.

These hold throughout:

- A job gets its result only after its commit is on disk and its announcements are made.
- A job runs again only after a rollback. If its commit may have happened, it gets `Unavailable`.
- A job that raises fails alone: its group is halved until the job is found.
- Each round commits the urgent jobs, one group, and one job that runs alone, so no line starves.
- The shared committer never waits long for a lock. An org that is locked from elsewhere is set
  aside, and only the patient committer writes for it until it is free. An org thus has one
  transaction at a time, and its announcements keep the order of its commits.
- What waits is bounded in bytes, urgent jobs aside, and after a fault also in time. Jobs that are
  set aside have a bound of their own, so that they take no room from other orgs.
- All state here belongs to the event loop.
"""

import asyncio
import logging
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, TypeVar

from vigil.db.committer import Applied, Committer, Job, Operation
from vigil.db.engine import Busy
from vigil.db.store import Store
from vigil.errors import Refusal, Unavailable
from vigil.repeats import RepeatLog

log = logging.getLogger("vigil.db")

R = TypeVar("R", bound=Refusal)

JOB_BYTES = 4096
STUCK_SECONDS = 15
_MOST_WAITING_BYTES = 64 * 2**20
_MOST_BYTES_ASIDE = 32 * 2**20
_LARGEST_GROUP = 512
_PATIENCE_SECONDS = 10
_SHARED_LOCK_SECONDS = 0.2
_PATIENT_LOCK_SECONDS = 1  # then the next locked org has its turn
_RETRY_SECONDS = 0.02


class Writer:
    def __init__(self, store: Store, announce: Callable[[object], None]) -> None:
        self.waiting_bytes = 0
        self._in_process = store.engine.in_process
        self._announce = announce
        self._loop = asyncio.get_running_loop()
        self._log = RepeatLog(log.name)
        self._urgent: deque[Job] = deque()
        self._grouped: deque[Job] = deque()
        self._alone: deque[Job] = deque()
        self._committing: list[Job] = []
        self._aside: OrderedDict[int, list[Job]] = OrderedDict()  # by org, in order of turn
        self._bytes_aside = 0
        # SQLite's statements run on the event loop, which must never wait for a lock.
        lock_seconds = 0 if self._in_process else _SHARED_LOCK_SECONDS
        self._shared = Committer(store, lock_seconds, shunned=self._aside)
        self._patient = Committer(store, _PATIENT_LOCK_SECONDS)
        self.connections = [self._shared.connection, self._patient.connection]
        self._draining: asyncio.Task[None] | None = None
        self._draining_aside: asyncio.Task[None] | None = None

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
            raise Unavailable("the server is overloaded; try again shortly", "too many writes wait")
        answer = self._loop.create_future()
        job = Job(
            operation, org_id, item, size + JOB_BYTES, alone, urgent, time.monotonic(), answer
        )
        self.waiting_bytes += job.size
        self._line(job).append(job)
        if self._draining is None:
            self._draining = self._loop.create_task(self._drain())
        return answer

    def give_up_if_stuck(self) -> None:
        """Answers everyone while a commit hangs where nothing can interrupt it, as on a disk."""
        since = self._shared.in_thread_since
        if since is not None and time.monotonic() - since > STUCK_SECONDS:
            fault = Unavailable("the database is stuck", f"a commit has taken {STUCK_SECONDS} s")
            self._refuse([*self._committing, *self._urgent, *self._grouped, *self._alone], fault)

    async def close(self) -> None:
        while task := self._draining or self._draining_aside:
            await task
        await self._shared.close()
        await self._patient.close()

    def _line(self, job: Job) -> deque[Job]:
        return self._urgent if job.urgent else self._alone if job.alone else self._grouped

    def _take(self, line: deque[Job], most: int) -> list[Job]:
        jobs = [line.popleft() for _ in range(min(most, len(line)))]
        self.waiting_bytes -= sum(job.size for job in jobs)
        return jobs

    def _put_back(self, jobs: list[Job]) -> None:
        for job in reversed(jobs):
            self._line(job).appendleft(job)
            self.waiting_bytes += job.size
        if jobs and self._draining is None:
            self._draining = self._loop.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._urgent or self._grouped or self._alone:
                for _ in range(len(self._urgent)):
                    await self._take_turn(self._urgent, 1)
                await self._take_turn(self._grouped, _LARGEST_GROUP)
                await self._take_turn(self._alone, 1)
                # SQLite may have run on the event loop without a pause, so answers need a turn.
                if self._in_process:
                    await asyncio.sleep(0)
        finally:
            self._draining = None

    async def _take_turn(self, line: deque[Job], most: int) -> None:
        if not line:
            return
        jobs = self._take(line, most)
        if self._aside:
            jobs = self._set_aside(jobs)
        self._committing = jobs
        left, fault = await self._commit(self._shared, jobs)
        self._committing = []
        if isinstance(fault, Busy) and not self._in_process:
            self._expire(left, fault)
            self._note_locked(fault.org_id, left)
            self._put_back(self._set_aside(left, even_without_org=True))
            return
        self._put_back(left)
        if fault:
            self._expire(chain(self._urgent, self._grouped, self._alone), fault)
        if isinstance(fault, Busy):  # SQLite has one lock for all orgs
            await asyncio.sleep(_RETRY_SECONDS)
        await self._shared.upkeep()

    def _note_locked(self, org_id: int, jobs: list[Job]) -> None:
        for job in jobs:
            if job.alone:
                job.org_id = org_id
        self._aside.setdefault(org_id, [])
        if self._draining_aside is None:
            self._draining_aside = self._loop.create_task(self._drain_aside())

    def _set_aside(self, jobs: list[Job], *, even_without_org: bool = False) -> list[Job]:
        """Keeps the jobs of locked orgs for the patient committer, and returns the others."""
        others = []
        for job in jobs:
            if job.org_id not in self._aside or not (job.org_id or even_without_org):
                others.append(job)
            elif self._bytes_aside > _MOST_BYTES_ASIDE and not job.urgent:
                self._refuse([job], Busy(f"too many writes wait for org {job.org_id}"))
            else:
                self._aside[job.org_id].append(job)
                self._bytes_aside += job.size
        return others

    async def _drain_aside(self) -> None:
        try:
            while self._aside:
                await self._take_patient_turn(next(iter(self._aside)))
        finally:
            self._draining_aside = None

    async def _take_patient_turn(self, org_id: int) -> None:
        waiting = self._aside[org_id]
        waiting.sort(key=lambda job: (not job.urgent, job.alone))
        grouped = sum(not (job.urgent or job.alone) for job in waiting)
        count = min(grouped, _LARGEST_GROUP) if grouped and not waiting[0].urgent else 1
        left, fault = await self._commit(self._patient, waiting[:count])
        self._bytes_aside -= sum(job.size for job in waiting)
        left += waiting[count:]
        if isinstance(fault, Busy):
            self._expire(left, Busy(f"org {org_id} has been locked for {_PATIENCE_SECONDS} s"))
            if left := [job for job in left if not job.answer.done()]:
                self._aside[org_id] = left
                self._aside.move_to_end(org_id)
                self._bytes_aside += sum(job.size for job in left)
                return
        del self._aside[org_id]
        self._put_back(left)

    async def _commit(
        self, committer: Committer, jobs: list[Job]
    ) -> tuple[list[Job], Unavailable | None]:
        """Returns the jobs that have yet to run, and the database's fault if there was one."""
        jobs = [job for job in jobs if not job.answer.done()]
        if not jobs:
            return [], None
        try:
            applied = await committer.commit(jobs)
        except Busy as busy:
            return jobs, _stripped(busy)
        except Unavailable as fault:
            self._refuse(jobs, fault)
            return [], _stripped(fault)
        except Exception as error:
            if len(jobs) == 1:
                _fail(jobs, error)
                return [], None
        else:
            self._answer(applied)
            return applied.left, None
        middle = len(jobs) // 2
        left, trouble = await self._commit(committer, jobs[:middle])
        if trouble:
            return left + jobs[middle:], trouble
        await asyncio.sleep(0)
        more, trouble = await self._commit(committer, jobs[middle:])
        return left + more, trouble

    def _answer(self, applied: Applied) -> None:
        for announcement in applied.announcements:
            try:
                self._announce(announcement)
            except Exception:  # the commit stands, and its jobs must still be answered
                log.exception("a commit's listener failed")
        for job, result in applied.results:
            if isinstance(result, Exception):
                _fail([job], result)
            elif not job.answer.done():
                job.answer.set_result(result)

    def _expire(self, jobs: Iterable[Job], fault: Unavailable) -> None:
        oldest = time.monotonic() - _PATIENCE_SECONDS
        self._refuse([job for job in jobs if job.submitted < oldest], fault)

    def _refuse(self, jobs: list[Job], fault: Unavailable) -> None:
        if not all(job.answer.done() for job in jobs):
            self._log.write(logging.ERROR, "a write failed", {"cause": fault.cause})
            _fail(jobs, fault)


def _fail(jobs: list[Job], error: Exception) -> None:
    if isinstance(error, Refusal):
        _stripped(error)
    for job in jobs:
        if not job.answer.done():
            job.answer.set_exception(error)


def _stripped(error: R) -> R:
    """An error's traceback forms a cycle, which would keep every job's body in memory."""
    error.__traceback__ = error.__cause__ = error.__context__ = None
    return error

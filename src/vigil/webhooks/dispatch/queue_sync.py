"""Keeps one org's lanes in step with the queue: it records their attempts, and claims more.

Each org has a `QueueSync` of its own, so an org whose writes are slow or fail delays no other.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from msgspec import Struct

from vigil.db.database import Database
from vigil.db.tx import Tx
from vigil.errors import Unavailable
from vigil.ledger.store import lock
from vigil.webhooks.dispatch.lane import Lane
from vigil.webhooks.outbox.attempts import Returned, record_returned
from vigil.webhooks.outbox.changes import Room
from vigil.webhooks.outbox.queue import claim_due
from vigil.webhooks.subscriptions.webhook import ActiveWebhooks

log = logging.getLogger("vigil.webhooks")

_LINGER_SECONDS = 0.02  # Attempts gather for this long, so that many share one commit.
_OUTAGE_WAIT_SECONDS = 0.2
_MOST_CLAIMED = 2000  # After this many, the remaining lanes wait for the next commit.


class _Exchange(Struct):
    schedule: Sequence[int]
    returned: list[Returned] = []
    wants: list[tuple[int, Room]] = []  # by webhook id


def sync_queue(tx: Tx, org_id: int, exchanges: list[_Exchange]) -> list[list[int]]:
    """Returns, for each exchange, those of its webhooks that are no longer active."""
    head = lock(tx, org_id)
    answers = []
    for exchange in exchanges:
        record_returned(tx, exchange.returned, exchange.schedule)
        active = head.cached(ActiveWebhooks).by_id if exchange.wants else {}
        budget = tx.load + _MOST_CLAIMED
        for webhook_id, room in exchange.wants:
            if webhook_id in active and tx.load < budget:
                claim_due(tx, active[webhook_id], room)
        answers.append([wanted for wanted, _ in exchange.wants if wanted not in active])
    return answers


class QueueSync:
    def __init__(
        self,
        db: Database,
        org_id: int,
        schedule: Sequence[int],
        room_for_due: Callable[[Lane], Room | None],
        after_commit: Callable[[], None],
    ) -> None:
        self.behind: dict[Lane, None] = {}  # in the order in which they are served
        self._db = db
        self._org_id = org_id
        self._schedule = schedule
        self._room_for_due = room_for_due
        self._after_commit = after_commit
        self._returning: dict[Lane, None] = {}
        self._running: asyncio.Task[None] | None = None
        self._woken = False
        self._at_once = False
        self._stopped = False

    def add(self, lane: Lane, returned: Returned) -> None:
        lane.returned.append(returned)
        self._returning[lane] = None
        self.wake()

    def wake(self, *, at_once: bool = False) -> None:
        """Asks for a commit. `at_once` is for a lane that has room for deliveries that are due."""
        self._woken = True
        self._at_once |= at_once
        if self._running is None and not self._stopped:
            self._running = asyncio.create_task(self._commit_while_woken())

    def note_caught_up(self, lane: Lane) -> None:
        lane.behind = False
        self.behind.pop(lane, None)

    async def stop(self) -> None:
        """Waits for a commit under way, which may be claiming deliveries."""
        self._stopped = True
        if self._running:
            await asyncio.wait([self._running])

    async def commit(self) -> bool:
        """Records attempts and claims more. Returns false if the database is unavailable."""
        lanes = self.behind | self._returning
        batches = [[lane] for lane in lanes if lane.suspect and not lane.backoff.waiting]
        batches.append([lane for lane in lanes if not lane.suspect])
        return all(await asyncio.gather(*map(self._write, batches)))

    async def _commit_while_woken(self) -> None:
        try:
            while self._woken and not self._stopped:
                if not self._at_once:
                    await asyncio.sleep(self._linger())
                self._woken = self._at_once = False
                if await self.commit():
                    self._after_commit()
                else:
                    self._woken = True
                    await asyncio.sleep(_OUTAGE_WAIT_SECONDS)
        finally:
            self._running = None

    def _linger(self) -> float:
        """Returns a wait that ends at the same instant for all orgs, so they share a commit."""
        running_low = any(len(lane.ready) < 2 * lane.sending for lane in self.behind)
        beat = _LINGER_SECONDS / 10 if running_low else _LINGER_SECONDS
        return 1.5 * beat - (time.monotonic() + beat / 2) % beat

    async def _write(self, lanes: list[Lane]) -> bool:
        exchange = _Exchange(self._schedule)
        taken: dict[Lane, list[Returned]] = {}
        for lane in lanes:
            self._returning.pop(lane, None)
            returned = lane.take_returned()
            exchange.returned += returned
            room = self._room_for_due(lane) if lane.behind else None
            if room:
                exchange.wants.append((lane.webhook_id, room))
            if room or returned:
                taken[lane] = returned
        if not taken:
            return True
        try:
            gone: list[int] = await self._db.write_grouped(
                sync_queue, self._org_id, exchange, may_use_reserve=True
            )
        except Exception as fault:
            for lane, returned in taken.items():
                lane.restore_returned(returned)
                if lane.returned:
                    self._returning[lane] = None
            if isinstance(fault, Unavailable):
                return False
            self._isolate(list(taken))
            return True
        wanted = dict(exchange.wants)
        for lane in taken:
            lane.suspect = False
            lane.backoff.note_success()
            if lane.webhook_id in gone:
                self.note_caught_up(lane)
            elif lane.webhook_id in wanted and lane.behind and lane.ready:
                self.behind[lane] = self.behind.pop(lane)  # It goes to the back of the line.
        return True

    def _isolate(self, lanes: list[Lane]) -> None:
        """After a fault, each lane is tried by itself, and only one that fails alone waits."""
        for lane in lanes:
            lane.suspect = True
        if len(lanes) > 1:
            self.wake(at_once=True)
            return
        [lane] = lanes
        lane.backoff.note_failure()
        fields = {"webhook_id": lane.webhook_id, "retry_seconds": lane.backoff.seconds}
        log.exception("a webhook's queue cannot be updated", extra={"fields": fields})

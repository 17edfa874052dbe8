"""Runs the lanes: starts requests, records their results and claims what is due."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from vigil.db.database import Database
from vigil.db.engine import Bulk, Row
from vigil.db.tx import Tx
from vigil.errors import Unavailable
from vigil.webhooks import queue
from vigil.webhooks.endpoint import Endpoint, EndpointChanged
from vigil.webhooks.lane import Lane
from vigil.webhooks.pacer import Pacer
from vigil.webhooks.queue import NO_ROOM, Claim, DueNow, Handover, Intake, Room
from vigil.webhooks.results import Attempt, Result
from vigil.webhooks.sender import Sender
from vigil.webhooks.settlement import Settlement, settle
from vigil.webhooks.slots import Slots

_TICK_SECONDS = 0.2
_LINGER_SECONDS = 0.02  # lets results gather, and ride in some other commit
_IDLE_TICKS = 300
_CLAIMED_BYTES = 32 * 2**20  # shared among all lanes
_LEASE_MARGIN_SECONDS = 3
_STOP_SECONDS = 5

_REVISED = Bulk(
    "id bigint, known bigint",
    "SELECT id FROM batch WHERE known <> (SELECT revision FROM webhooks w WHERE w.id = batch.id)",
)


class Dispatcher:
    def __init__(self, db: Database, sender: Sender, schedule: Sequence[int]) -> None:
        self.pacer = Pacer()
        self.lanes: dict[int, Lane] = {}
        self.observers: list[Callable[[Endpoint, Claim, Attempt], None]] = []
        self._db = db
        self._sender = sender
        self._schedule = schedule
        self._loop = asyncio.get_running_loop()
        self._longest_wait = sender.timeout  # between a lease and the start of its request
        self._slots = Slots(sender.most_requests, self._pump)
        self._behind: dict[Lane, None] = {}
        self._results: list[tuple[Lane, Result]] = []
        self._unsettled = asyncio.Event()
        self._settling: asyncio.Task[bool] | None = None
        self._hungry = False
        self._stopping = False
        self._abandoned = False
        intake = db.store.shared[Intake]
        intake.lease_ms = round(
            1000 * (self._longest_wait + sender.timeout + _LEASE_MARGIN_SECONDS)
        )
        intake.room = self._room_for_new
        db.listen(Handover, self._receive)
        db.listen(DueNow, lambda due: self._fall_behind(self._lane(due.org_id, due.webhook_id)))
        db.listen(EndpointChanged, lambda change: self._give_back(change.webhook_id))

    async def run(self) -> None:
        """Ends only by a fault or by being cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._settle_forever())
            tasks.create_task(self._tick_forever())
            await self._sender.fault

    async def drain(self) -> None:
        """After `run`: lets requests finish, briefly, and gives back all else that is held."""
        self._stopping = True
        if self._settling:
            await asyncio.wait([self._settling])
        for webhook_id in self.lanes:
            self._give_back(webhook_id)
        deadline = time.monotonic() + _STOP_SECONDS
        while any(lane.sending for lane in self.lanes.values()) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        self._abandoned = True
        ended = {claim.id for _, (claim, _) in self._results}
        for lane in self.lanes.values():
            for delivery_id in lane.held.keys() - ended:
                self._finish(lane, lane.held[delivery_id], None)
        await self._settle()

    def _lane(self, org_id: int, webhook_id: int) -> Lane:
        if webhook_id not in self.lanes:
            self.lanes[webhook_id] = Lane(org_id, webhook_id)
        return self.lanes[webhook_id]

    def _room(self, lane: Lane, concurrency: int) -> Room:
        if self._stopping or time.monotonic() < lane.paused_until:
            return NO_ROOM
        share = _CLAIMED_BYTES // (len(self.lanes) + 1)
        return Room(lane.window(concurrency) - len(lane.ready), share - lane.held_size)

    def _room_for_new(self, endpoint: Endpoint) -> Room:
        """May run on the writer's thread; a stale answer costs only a little memory or time."""
        lane = self.lanes.get(endpoint.id) or Lane(endpoint.org_id, endpoint.id)
        return NO_ROOM if lane.behind else self._room(lane, endpoint.config.max_concurrency)

    def _room_for_due(self, lane: Lane) -> Room | None:
        """None until it is worth a trip to the database."""
        room = self._room(lane, lane.endpoint.config.max_concurrency if lane.endpoint else 1)
        return room if room.deliveries > len(lane.ready) and room.size > 0 else None

    def _receive(self, handover: Handover) -> None:
        lane = self._lane(handover.endpoint.org_id, handover.endpoint.id)
        lane.endpoint = handover.endpoint
        lane.take(handover.claims)
        if handover.drained:
            lane.behind = False
            self._behind.pop(lane, None)
        self._pump(lane)
        if handover.more_due:
            self._fall_behind(lane)

    def _fall_behind(self, lane: Lane) -> None:
        lane.behind = True
        self._behind[lane] = None
        if lane.healthy:
            self.pacer.note_backlog(True)
        if self._room_for_due(lane):
            self._hungry = True
            self._unsettled.set()

    def _pump(self, lane: Lane) -> None:
        endpoint, now = lane.endpoint, time.monotonic()
        if endpoint is None or now < lane.paused_until or self._stopping:
            return
        most, oldest = endpoint.config.max_concurrency, now - self._longest_wait
        try:
            while lane.ready and lane.sending < most:
                if lane.ready[0].leased_at < oldest:
                    self._give_back_stale(lane, now)
                elif self._slots.take(lane):
                    claim = lane.ready.popleft()
                    ended = partial(self._sent, lane, endpoint, claim)
                    self._sender.start(endpoint, claim.id, claim.event, ended)
                else:
                    break
        except Exception as fault:
            self._sender.fail(fault)

    def _sent(self, lane: Lane, endpoint: Endpoint, claim: Claim, attempt: Attempt) -> None:
        if self._abandoned:
            return
        lane.finished += 1
        lane.healthy = attempt.error is None
        lane.hanging = (
            not lane.healthy and attempt.ended - attempt.started > 0.9 * self._sender.timeout
        )
        if lane.healthy:
            self.pacer.note_delivered()
        elif attempt.pause:
            lane.paused_until = max(lane.paused_until, attempt.ended + attempt.pause)
            self._give_back(lane.webhook_id)
        for observe in self.observers:
            observe(endpoint, claim, attempt)
        self._finish(lane, claim, attempt)
        self._slots.put_back(lane)
        if lane.ready:
            self._pump(lane)

    def _finish(self, lane: Lane, claim: Claim, attempt: Attempt | None) -> None:
        self._results.append((lane, (claim, attempt)))
        self._unsettled.set()
        if attempt is None:
            self._fall_behind(lane)

    def _give_back(self, webhook_id: int) -> None:
        lane = self.lanes.get(webhook_id)
        while lane and lane.ready:
            self._finish(lane, lane.ready.popleft(), None)

    def _give_back_stale(self, lane: Lane, now: float) -> None:
        """What is left of their leases might not outlast a request."""
        while lane.ready and lane.ready[0].leased_at < now - self._longest_wait:
            self._finish(lane, lane.ready.popleft(), None)

    async def _settle_forever(self) -> None:
        while True:
            await self._unsettled.wait()
            if not self._hungry:
                running_low = any(len(lane.ready) < 2 * lane.sending for lane in self._behind)
                await asyncio.sleep(_LINGER_SECONDS / 10 if running_low else _LINGER_SECONDS)
            self._unsettled.clear()
            self._hungry = False
            self._settling = self._loop.create_task(self._settle())
            # Shielded, since a commit may be claiming deliveries that `drain` must give back.
            if not await asyncio.shield(self._settling):
                await asyncio.sleep(_TICK_SECONDS)
                self._unsettled.set()

    async def _settle(self) -> bool:
        """Records results and claims more, in one commit. False if the database is away."""
        by_org: defaultdict[int, Settlement] = defaultdict(lambda: Settlement(self._schedule))
        results, self._results = self._results, []
        for lane, result in results:
            by_org[lane.org_id].results.append(result)
            lane.forget(result[0])
        for lane in self._behind:
            if room := self._room_for_due(lane):
                by_org[lane.org_id].wants.append((lane.webhook_id, room))
        try:
            await asyncio.gather(*map(self._write, by_org, by_org.values()))
        except Unavailable:
            self._results += [
                (lane, result) for lane, result in results if lane.hold_again(result[0])
            ]
            return False
        self.pacer.note_backlog(any(lane.healthy for lane in self._behind))
        return True

    async def _write(self, org_id: int, settlement: Settlement) -> None:
        gone: list[int] = await self._db.write_grouped(
            settle, org_id, settlement, may_use_reserve=True
        )
        for webhook_id in gone:
            self.lanes[webhook_id].behind = False
            self._behind.pop(self.lanes[webhook_id], None)
        for webhook_id, _ in settlement.wants:  # those that were served go to the back
            lane = self.lanes[webhook_id]
            if lane.behind and lane.ready:
                self._behind[lane] = self._behind.pop(lane)

    async def _tick_forever(self) -> None:
        """Finds what no commit on this node announced: retries, and other nodes' work."""
        while True:
            busy = [
                (lane.webhook_id, lane.endpoint.revision)
                for lane in self.lanes.values()
                if lane.ready and lane.endpoint
            ]
            with suppress(Unavailable):
                due, revised = await self._db.read(_look_around, busy)
                for (webhook_id,) in revised:
                    self._give_back(webhook_id)
                for org_id, webhook_id in due:
                    self._fall_behind(self._lane(org_id, webhook_id))
            for lane in list(self.lanes.values()):
                self._tend(lane)
            await asyncio.sleep(_TICK_SECONDS)

    def _tend(self, lane: Lane) -> None:
        lane.tick()
        now = time.monotonic()
        self._give_back_stale(lane, now)
        if lane.behind:
            self._fall_behind(lane)
        self._pump(lane)
        if lane.idle_ticks > _IDLE_TICKS and now >= lane.paused_until:
            del self.lanes[lane.webhook_id]


def _look_around(tx: Tx, busy: list[Row]) -> tuple[list[tuple[int, int]], list[Row]]:
    return queue.due_webhooks(tx), tx.bulk(_REVISED, busy)

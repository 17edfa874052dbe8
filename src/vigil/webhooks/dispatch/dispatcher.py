"""Runs the lanes: starts their requests, records the attempts and claims what is due."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from vigil.backoff import Backoff
from vigil.db.database import Database
from vigil.db.engine import Bulk, Row
from vigil.db.tx import Tx
from vigil.errors import Unavailable
from vigil.webhooks.dispatch.lane import Lane
from vigil.webhooks.dispatch.pacer import Pacer
from vigil.webhooks.dispatch.queue_sync import QueueSync
from vigil.webhooks.dispatch.socket_limits import SocketLimits
from vigil.webhooks.dispatch.throttle import Throttle
from vigil.webhooks.outbox import queue
from vigil.webhooks.outbox.changes import NO_ROOM, Claim, Handover, Room
from vigil.webhooks.subscriptions.webhook import ClaimsOutdated, Webhook
from vigil.webhooks.transport.attempt import Attempt
from vigil.webhooks.transport.sender import Sender

log = logging.getLogger("vigil.webhooks")

_TICK_SECONDS = 0.2
_IDLE_TICKS = 300
_CLAIMED_BYTES = 32 * 2**20  # All lanes share this much.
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
        self.observers: list[Callable[[Webhook, Claim, Attempt], None]] = []
        self._db = db
        self._sender = sender
        self._schedule = schedule
        self._loop = asyncio.get_running_loop()
        self._longest_wait = sender.timeout  # between a lease and the start of its request
        self._sockets = SocketLimits(sender.most_requests, self._start_requests)
        self._syncs: dict[int, QueueSync] = {}  # by org
        self._backlogged: set[int] = set()  # orgs with a healthy lane that is behind
        self._stopping = False
        self._abandoned = False
        self.lease_ms = round(1000 * (self._longest_wait + sender.timeout + _LEASE_MARGIN_SECONDS))
        db.listen(Handover, self._receive)
        db.listen(ClaimsOutdated, lambda change: self._give_back(change.webhook_id))

    async def run(self) -> None:
        """This ends only by a fault in libcurl itself, or by being cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._tick_forever())
            await self._sender.fault

    async def drain(self) -> None:
        """Follows `run`. Requests get a moment to finish, and all other claims are given back."""
        self._stopping = True
        await asyncio.gather(*(sync.stop() for sync in self._syncs.values()))
        for webhook_id in self.lanes:
            self._give_back(webhook_id)
        deadline = time.monotonic() + _STOP_SECONDS
        while any(lane.sending for lane in self.lanes.values()) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        self._abandoned = True
        for lane in self.lanes.values():
            for delivery_id in lane.held.keys() - {claim.id for claim, _ in lane.returned}:
                self._finish(lane, lane.held[delivery_id], None)
        await asyncio.gather(*(sync.commit() for sync in self._syncs.values()))

    def _lane(self, org_id: int, webhook_id: int) -> Lane:
        if webhook_id not in self.lanes:
            self.lanes[webhook_id] = Lane(org_id, webhook_id)
            if org_id not in self._syncs:
                check = partial(self._check_backlog, org_id)
                self._syncs[org_id] = QueueSync(
                    self._db, org_id, self._schedule, self._room_for_due, check
                )
        return self.lanes[webhook_id]

    def _check_backlog(self, org_id: int) -> None:
        if any(lane.healthy for lane in self._syncs[org_id].behind):
            self._backlogged.add(org_id)
        else:
            self._backlogged.discard(org_id)
        self.pacer.note_backlog(bool(self._backlogged))

    def _room(self, lane: Lane, concurrency: int) -> Room:
        if self._stopping or lane.backoff.waiting or lane.paused(time.monotonic()):
            return NO_ROOM
        share = _CLAIMED_BYTES // (len(self.lanes) + 1)
        return Room(lane.window(concurrency) - len(lane.ready), share - lane.held_size)

    def room_for_new(self, webhook: Webhook) -> Room:
        """This may run on the writer's thread. A stale answer costs only memory or time."""
        lane = self.lanes.get(webhook.id) or Lane(webhook.org_id, webhook.id)
        return NO_ROOM if lane.behind else self._room(lane, webhook.settings.max_concurrency)

    def _room_for_due(self, lane: Lane) -> Room | None:
        """Returns None until the room is worth a trip to the database."""
        room = self._room(lane, lane.webhook.settings.max_concurrency if lane.webhook else 1)
        return room if room.deliveries > len(lane.ready) and room.size > 0 else None

    def _receive(self, handover: Handover) -> None:
        lane = self._lane(handover.webhook.org_id, handover.webhook.id)
        lane.webhook = handover.webhook
        lane.take(handover.claims)
        if handover.drained:
            self._syncs[lane.org_id].note_caught_up(lane)
        self._start_requests(lane)
        if handover.more_due:
            self._fall_behind(lane)

    def _fall_behind(self, lane: Lane) -> None:
        lane.behind = True
        sync = self._syncs[lane.org_id]
        sync.behind[lane] = None
        if lane.healthy:
            self._backlogged.add(lane.org_id)
            self.pacer.note_backlog(True)
        if self._room_for_due(lane):
            sync.wake(at_once=True)

    def _start_requests(self, lane: Lane) -> None:
        webhook, throttle, now = lane.webhook, lane.throttle, time.monotonic()
        if webhook is None or self._stopping:
            return
        most, oldest = webhook.settings.max_concurrency, now - self._longest_wait
        if throttle:
            most = min(most, throttle.accepted + 1)
        while lane.ready and lane.sending < most:
            if lane.ready[0].leased_at < oldest:
                self._give_back_stale(lane, now)
            elif throttle and now < (start := max(throttle.paused_until, throttle.next_start)):
                self._start_requests_at(lane, start, now)
                break
            elif self._sockets.take(lane):
                if throttle:
                    throttle.note_start(now)
                claim = lane.ready.popleft()
                ended = partial(self._sent, lane, webhook, claim)
                self._sender.start(webhook, claim.id, claim.event, ended)
            else:
                break

    def _start_requests_at(self, lane: Lane, start: float, now: float) -> None:
        def wake() -> None:
            lane.waking = False
            self._start_requests(lane)

        if not lane.waking:
            lane.waking = True
            self._loop.call_later(start - now, wake)

    def _sent(self, lane: Lane, webhook: Webhook, claim: Claim, attempt: Attempt) -> None:
        if self._abandoned:
            return
        lane.finished += 1
        lane.healthy = attempt.error is None
        lane.hanging = (
            not lane.healthy and attempt.ended - attempt.started > 0.9 * self._sender.timeout
        )
        if lane.healthy:
            self.pacer.note_delivered()
        if attempt.pause or attempt.status_code == 429:
            self._slow_down(lane, attempt)
        elif lane.throttle:
            lane.throttle.note_accepted(attempt.started)
            if lane.throttle.recovered:
                lane.throttle = None
        try:
            for observe in self.observers:
                observe(webhook, claim, attempt)
        except Exception:
            log.exception("an attempt could not be logged or counted")
        self._finish(lane, claim, attempt)
        self._sockets.put_back(lane)
        if lane.ready:
            self._start_requests(lane)

    def _slow_down(self, lane: Lane, refusal: Attempt) -> None:
        lane.throttle = lane.throttle or Throttle()
        others_wait = lane.behind or bool(lane.ready)
        lane.throttle.note_refused(
            refusal.started, refusal.ended, refusal.pause, others_wait=others_wait
        )
        self._give_back(lane.webhook_id)

    def _finish(self, lane: Lane, claim: Claim, attempt: Attempt | None) -> None:
        self._syncs[lane.org_id].add(lane, (claim, attempt))
        if attempt is None:
            self._fall_behind(lane)

    def _give_back(self, webhook_id: int) -> None:
        lane = self.lanes.get(webhook_id)
        while lane and lane.ready:
            self._finish(lane, lane.ready.popleft(), None)

    def _give_back_stale(self, lane: Lane, now: float) -> None:
        """Gives back the claims whose leases might run out during a request."""
        while lane.ready and lane.ready[0].leased_at < now - self._longest_wait:
            self._finish(lane, lane.ready.popleft(), None)

    async def _tick_forever(self) -> None:
        backoff = Backoff()
        while True:
            try:
                await self._tick()
                backoff.note_success()
            except Exception:
                backoff.note_failure()
                fields = {"retry_seconds": backoff.seconds}
                log.exception("the look for due deliveries failed", extra={"fields": fields})
            await asyncio.sleep(backoff.seconds or _TICK_SECONDS)

    async def _tick(self) -> None:
        """Finds what no commit on this node announced: retries, and other nodes' work."""
        busy = [
            (lane.webhook_id, lane.webhook.revision)
            for lane in self.lanes.values()
            if lane.ready and lane.webhook
        ]
        slow = [
            (lane.webhook_id, not lane.ready[-1].failures)
            for lane in self.lanes.values()
            if lane.slow(time.monotonic())
        ]
        try:
            with suppress(Unavailable):
                due, outdated = await self._db.read(_find_work, busy, slow)
                for (webhook_id,) in outdated:
                    self._give_back(webhook_id)
                for org_id, webhook_id in due:
                    self._fall_behind(self._lane(org_id, webhook_id))
        finally:
            for lane in list(self.lanes.values()):
                self._tend(lane)

    def _tend(self, lane: Lane) -> None:
        lane.tick()
        now = time.monotonic()
        self._give_back_stale(lane, now)
        if lane.behind:
            self._fall_behind(lane)
        if lane.suspect and not lane.backoff.waiting:
            self._syncs[lane.org_id].wake()
        self._start_requests(lane)
        if lane.idle_ticks > _IDLE_TICKS and not lane.paused(now):
            del self.lanes[lane.webhook_id]


def _find_work(tx: Tx, busy: list[Row], slow: list[Row]) -> tuple[list[tuple[int, int]], list[Row]]:
    """Returns the webhooks with something due, and those whose lanes should claim afresh."""
    return queue.due_webhooks(tx), tx.bulk(_REVISED, busy) + queue.overtaken(tx, slow)

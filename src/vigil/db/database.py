"""How a running server reaches its store. A use case is a plain function of a transaction."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import LifoQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from vigil.db.committer import Operation
from vigil.db.engine import Connection
from vigil.db.store import Store
from vigil.db.tx import Tx
from vigil.db.writer import JOB_BYTES, STUCK_SECONDS, Writer
from vigil.errors import Unavailable

log = logging.getLogger("vigil.db")

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

_READERS = 4
_READER_LOCK_SECONDS = 5
_WATCH_SECONDS = 1
_ROOM_CHECK_SECONDS = 0.05
_COPIES_ON_DISK = 2  # a write goes into SQLite's log, and from there into the database
_LARGE_WRITE_BYTES = 2 * 2**20


class Database:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._listeners: defaultdict[type, list[Callable[[Any], None]]] = defaultdict(list)
        self._writer = Writer(store, self._announce)
        self._threads = ThreadPoolExecutor(_READERS, "vigil-reader")
        self._readers: LifoQueue[Connection] = LifoQueue()
        readers = [store.engine.connect(_READER_LOCK_SECONDS) for _ in range(_READERS)]
        for reader in readers:
            self._readers.put(reader)
        self._watchdog = asyncio.create_task(self._watch([*readers, *self._writer.connections]))
        self._room = 0.0
        self._room_until = 0.0
        self._probe: asyncio.Future[None] | None = None

    async def read(
        self, use_case: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs on one snapshot of committed state."""

        def run() -> T:
            connection = self._readers.get()
            try:
                with self.store.transaction(connection, write=False) as tx:
                    return use_case(tx, *args, **kwargs)
            finally:
                self._readers.put(connection)

        try:
            async with asyncio.timeout(STUCK_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except TimeoutError:
            raise Unavailable("the database is stuck", f"a read took {STUCK_SECONDS} s") from None

    def write(
        self, use_case: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        """Runs in a transaction of its own, and returns once that is on disk."""
        self._claim_room(0)
        return self._writer.submit(_alone(use_case, *args, **kwargs), 0, None, alone=True)

    def write_urgent(
        self, use_case: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        """Runs a small `write` first, even under overload or on a nearly full disk."""
        operation = _alone(use_case, *args, **kwargs)
        return self._writer.submit(operation, 0, None, alone=True, urgent=True)

    def write_grouped(
        self,
        operation: Callable[[Tx, int, list[Item]], Sequence[T | Exception]],
        org_id: int,
        item: Item,
        *,
        size: int = 0,
        urgent: bool = False,
        may_use_reserve: bool = False,
    ) -> Awaitable[T]:
        """Shares a commit, and the operation's statements, with whatever else is waiting.

        `urgent` is as in `write_urgent`. With `may_use_reserve`, a write keeps its place in the
        line, but is still taken on a nearly full disk.
        """
        if not (urgent or may_use_reserve):
            self._claim_room(size)
        return self._writer.submit(operation, org_id, item, size=size, urgent=urgent)

    @property
    def nearly_full(self) -> bool:
        """Says whether the disk is so full that writes are refused, the large ones first."""
        try:
            return self._room_left() < _COPIES_ON_DISK * _LARGE_WRITE_BYTES
        except Unavailable:
            return False

    def listen(self, kind: type[T], listener: Callable[[T], None]) -> None:
        """The listener runs on the event loop, in commit order, before the commit's answers."""
        self._listeners[kind].append(listener)

    async def probe(self) -> None:
        """Raises `Unavailable` unless a write reaches the disk. Callers share one write."""
        if self._probe is None or self._probe.done():
            self._probe = self._writer.submit(_touch, 0, None, urgent=True)
            # Every caller may have left by the time that it fails.
            self._probe.add_done_callback(asyncio.Future.exception)
        await asyncio.shield(self._probe)

    async def close(self) -> None:
        await self._writer.close()
        await asyncio.to_thread(self._threads.shutdown)
        while not self._readers.empty():
            self._readers.get().close()
        self._watchdog.cancel()

    async def _watch(self, connections: list[Connection]) -> None:
        """A stuck pooler keeps its sockets alive, so no time-out of the network's would fire."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._writer.give_up_if_stuck()
            if hung := sum(connection.interrupt_if_hung() for connection in connections):
                fields = {"hung_connections": hung}
                log.error("the database stopped answering; reconnecting", extra={"fields": fields})
                for connection in connections:  # the idle ones are likely to be stuck too
                    connection.distrust()

    def _announce(self, announcement: object) -> None:
        for listener in self._listeners[type(announcement)]:
            listener(announcement)

    def _claim_room(self, size: int) -> None:
        needed = _COPIES_ON_DISK * (size + JOB_BYTES)
        if self._room_left() < needed:
            raise Unavailable("the server's disk is nearly full; free some space")
        self._room -= needed

    def _room_left(self) -> float:
        """Counts accepted writes as made, so that a flood cannot take the disk's reserve."""
        if time.monotonic() > self._room_until:
            self._room = self.store.engine.room() - _COPIES_ON_DISK * self._writer.waiting_bytes
            self._room_until = time.monotonic() + _ROOM_CHECK_SECONDS
        return self._room


def _alone(
    use_case: Callable[Concatenate[Tx, P], object], *args: P.args, **kwargs: P.kwargs
) -> Operation:
    return lambda tx, _org_id, _items: [use_case(tx, *args, **kwargs)]


def _touch(tx: Tx, _org_id: int, probes: list[None]) -> list[None]:
    tx.run("UPDATE vigil_meta SET probed_at = ?", tx.now)
    return probes

"""How a running server reaches its store. A use case is a plain function of a transaction."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import LifoQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from vigil.db.engine import Connection
from vigil.db.store import Store
from vigil.db.tx import Tx
from vigil.db.writer import STUCK_SECONDS, Writer
from vigil.errors import Unavailable

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

_READERS = 4
_ROOM_CHECK_SECONDS = 0.05


class Database:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._listeners: defaultdict[type, list[Callable[[Any], None]]] = defaultdict(list)
        self._writer = Writer(store, self._announce)
        self._threads = ThreadPoolExecutor(_READERS, "vigil-reader")
        self._readers: LifoQueue[Connection] = LifoQueue()
        for _ in range(_READERS):
            self._readers.put(store.engine.connect())
        self._room_until = 0.0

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
            raise Unavailable("the database is stuck") from None

    def write(
        self, use_case: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        """Runs in a transaction of its own, and returns once that is on disk."""
        self._check_room()
        return self._writer.submit(
            lambda tx, _org, _items: [use_case(tx, *args, **kwargs)], 0, None, 0, alone=True
        )

    def write_grouped(
        self,
        operation: Callable[[Tx, int, list[Item]], Sequence[T | Exception]],
        org_id: int,
        item: Item,
        *,
        size: int = 0,
        may_use_reserve: bool = False,
    ) -> Awaitable[T]:
        """Shares a commit, and the operation's statements, with whatever else is waiting."""
        if not may_use_reserve:
            self._check_room()
        return self._writer.submit(operation, org_id, item, size, alone=False)

    def listen(self, kind: type[T], listener: Callable[[T], None]) -> None:
        """`listener` runs on the event loop, in commit order, before the commit's answers."""
        self._listeners[kind].append(listener)

    async def probe(self) -> None:
        """Raises `Unavailable` unless a write reaches the disk."""
        await self.write_grouped(_touch, 0, None)

    async def close(self) -> None:
        await self._writer.close()
        await asyncio.to_thread(self._threads.shutdown)
        while not self._readers.empty():
            self._readers.get().close()

    def _announce(self, notice: object) -> None:
        for listener in self._listeners[type(notice)]:
            listener(notice)

    def _check_room(self) -> None:
        if time.monotonic() > self._room_until:
            self.store.engine.check_room()
            self._room_until = time.monotonic() + _ROOM_CHECK_SECONDS


def _touch(tx: Tx, _org_id: int, probes: list[None]) -> list[None]:
    tx.run("UPDATE vigil_meta SET probed_at = ?", tx.now)
    return probes

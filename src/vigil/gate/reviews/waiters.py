"""Requests that stay open until their hold is decided."""

import asyncio
from collections import defaultdict

from vigil.db.database import Database
from vigil.db.engine import Bulk
from vigil.db.tx import Tx
from vigil.gate.reviews.outcomes import HoldDecided

_DECIDED = Bulk(
    "org bigint, action bigint",
    "SELECT org, action FROM batch WHERE (SELECT review FROM holds "
    "WHERE org_id = org AND action_id = action) IN ('released', 'rejected')",
)


class Waiters:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: defaultdict[tuple[int, int], set[asyncio.Future[bool]]] = defaultdict(set)
        self._dismissed = False
        db.listen(HoldDecided, lambda hold: self._wake((hold.org_id, hold.action_id), True))

    async def wait(self, org_id: int, action_id: int, seconds: float) -> bool:
        """True if the hold was decided in time."""
        if self._dismissed:
            return False
        decided: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        hold = (org_id, action_id)
        self._waiting[hold].add(decided)
        try:
            async with asyncio.timeout(seconds):
                return await decided
        except TimeoutError:
            return False
        finally:
            self._waiting[hold].remove(decided)
            if not self._waiting[hold]:
                del self._waiting[hold]

    async def look_for_reviews(self) -> None:
        """Finds the reviews that were made on another node."""
        if self._waiting:
            for hold in await self._db.read(_decided, list(self._waiting)):
                self._wake(hold, True)

    def dismiss(self) -> None:
        """The server is stopping: each is told that its action is still held."""
        self._dismissed = True
        for hold in self._waiting:
            self._wake(hold, False)

    def _wake(self, hold: tuple[int, int], decided: bool) -> None:
        for waiter in self._waiting.get(hold, ()):
            if not waiter.done():
                waiter.set_result(decided)


def _decided(tx: Tx, holds: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return tx.bulk(_DECIDED, holds)

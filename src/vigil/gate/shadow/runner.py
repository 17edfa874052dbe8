"""The server's side: gives each shadow policy its turn in the process, and saves what it found."""

import asyncio
import secrets
from collections import Counter
from time import monotonic

from vigil.db.database import Database
from vigil.gate.policy.workers import Workers
from vigil.gate.shadow.cursors import Cursor, due_cursors, save_turn
from vigil.gate.shadow.giving_way import GivingWay
from vigil.gate.shadow.judge import TURN_SECONDS, Access, take_turn
from vigil.limits import ProcessorShare
from vigil.times import Clock

MOST_ENTRIES_BEHIND = 1_000_000

_MOST_FAILURES = 3
_SECONDS_BETWEEN_SAVES = 0.1  # Each save takes the writer for a moment.


class ShadowRunner:
    def __init__(self, db: Database, access: Access, clock: Clock) -> None:
        self.calls: Counter[tuple[int, str]] = Counter()  # by org, and `judged` or `skipped`
        self._db = db
        self._access = access
        self._clock = clock
        # SQLite has one server, which after a restart need not wait for its earlier self.
        self._node = "only" if db.store.engine.in_process else secrets.token_hex(8)
        self._workers = Workers()  # These are not the gate's, and only one ever starts.
        self._giving_way = GivingWay()
        self._busy_orgs = 0
        self._failures: Counter[tuple[int, str]] = Counter()

    async def take_turns(self, org_id: int) -> bool:
        """Gives each of the org's shadow policies one turn, and says whether any has more to do."""
        cursors = await self._db.read(due_cursors, org_id, self._node)
        self._busy_orgs += 1
        try:
            return any([await self._take_turn(cursor) for cursor in cursors])
        finally:
            self._busy_orgs -= 1

    async def close(self) -> None:
        await self._workers.close()

    async def _take_turn(self, cursor: Cursor) -> bool:
        policy = cursor.org_id, cursor.policy
        # A turn that fails every time must not keep later calls waiting for ever.
        hopeless = (
            self._failures[policy] >= _MOST_FAILURES
            or cursor.end_seq - cursor.through_seq > MOST_ENTRIES_BEHIND
        )
        self._failures[policy] += 1
        async with self._giving_way.turn():
            began, job = monotonic(), (self._access, cursor, self._clock.now(), hopeless)
            turn = await self._workers.run(ProcessorShare(), take_turn, *job)
            took = monotonic() - began
        del self._failures[policy]
        if await self._db.write(save_turn, cursor, turn, self._node):
            self.calls[cursor.org_id, "judged"] += turn.judged
            self.calls[cursor.org_id, "skipped"] += turn.skipped
        # One costly call can outlast a turn. Each other org then gets as long before the next.
        rest = (took - TURN_SECONDS) * (self._busy_orgs - 1)
        await asyncio.sleep(max(rest, _SECONDS_BETWEEN_SAVES - took))
        return turn.through_seq < cursor.end_seq

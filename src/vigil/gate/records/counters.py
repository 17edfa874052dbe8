"""Stores counters: one row for each key of each counter, however many calls it has counted.

- Rows are changed and deleted only under the org's lock, so all nodes agree on every value.
- A row holds no text of a call. Its key is a keyed hash, and its amounts are sealed.
- A row's age is judged by its counter's window in today's policy, since a push can lengthen that.
"""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct

from vigil.db.engine import Bulk, upsert_into
from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.gate.policy import Window, lifetime
from vigil.gate.records.policies.versions import KeptCounter, policies_in_force
from vigil.ledger.store import Head, lock
from vigil.times import MINUTE

_PURPOSE = b"counter"
_ROWS_AT_ONCE = 1000
_READ = Bulk(
    "wanted bytea", "SELECT slot, buckets FROM counters WHERE slot IN (SELECT wanted FROM batch)"
)
_SAVE = upsert_into(
    "counters",
    "org_id bigint, slot bytea, counter_id bigint, changed_by bigint, buckets bytea",
    key="slot",
)


class Tally(Struct, frozen=True, gc=False):
    """Names the row of one key of one counter."""

    slot: bytes
    counter_id: int
    over: int | None


class StoredCounter(Struct):
    slot: bytes
    counter_id: int
    changed_by: int
    buckets: bytes


def counter_slot(sealer: Sealer, org_id: int, counter_id: int, key: bytes) -> bytes:
    return sealer.fingerprint(b"counter %d %d %b" % (org_id, counter_id, key))[:16]


class CounterRows:
    """The counters that one commit works on: read in bulk, changed in memory, saved in bulk."""

    def __init__(self, tx: Tx, tallies: Iterable[Tally]) -> None:
        self._sealer = tx.sealer
        slots = {(tally.slot,) for tally in tallies}
        self._sealed: dict[bytes, bytes] = dict(tx.bulk(_READ, list(slots)))
        self._windows: dict[bytes, Window] = {}
        self._changed: dict[bytes, Tally] = {}

    def has_row(self, tally: Tally) -> bool:
        return tally.slot in self._changed or tally.slot in self._sealed

    def value(self, tally: Tally, now: int) -> Decimal:
        return self._window(tally).value(now)

    def add(self, tally: Tally, amount: Decimal, now: int) -> None:
        self._window(tally).add(amount, now)
        self._changed[tally.slot] = tally

    def merge(self, tally: Tally, sealed: bytes) -> None:
        window = self._window(tally)
        before = window.encode()
        window.merge(self._opened(tally, sealed))
        if window.encode() != before:
            self._changed[tally.slot] = tally

    def changed(self) -> list[StoredCounter]:
        """Makes the rows for `save_counters`."""
        rows = []
        for slot, tally in self._changed.items():
            window, lasts = self._windows[slot], lifetime(tally.over)
            step = min(MINUTE, lasts)
            changed_by = -((lasts - window.expires_at) // step) * step
            sealed = self._sealer.seal(window.encode(), _PURPOSE)
            rows.append(StoredCounter(slot, tally.counter_id, changed_by, sealed))
        return rows

    def _window(self, tally: Tally) -> Window:
        if tally.slot not in self._windows:
            self._windows[tally.slot] = self._opened(tally, self._sealed.get(tally.slot))
        return self._windows[tally.slot]

    def _opened(self, tally: Tally, sealed: bytes | None) -> Window:
        return Window(tally.over, sealed and self._sealer.unseal(sealed, _PURPOSE))


def save_counters(head: Head, rows: list[StoredCounter]) -> None:
    head.tx.bulk(_SAVE, _SAVE.rows_of(head.org_id, rows))


def merge_counters(head: Head, counter: KeptCounter, copies: list[StoredCounter]) -> bool:
    """Takes in another database's rows of one counter. True if they had anything new."""
    raised = False
    for start in range(0, len(copies), _ROWS_AT_ONCE):
        some = {
            Tally(copy.slot, counter.id, counter.over): copy.buckets
            for copy in copies[start : start + _ROWS_AT_ONCE]
        }
        rows = CounterRows(head.tx, some)
        for tally, sealed in some.items():
            rows.merge(tally, sealed)
        save_counters(head, changed := rows.changed())
        raised |= bool(changed)
    return raised


def orgs_with_expired_counters(tx: Tx) -> list[tuple[int]]:
    orgs = tx.all(
        "SELECT id FROM orgs WHERE "
        "(SELECT min(counter_id) FROM counters WHERE org_id = orgs.id) IS NOT NULL"
    )
    return [(org_id,) for (org_id,) in orgs if _first_expired(tx, org_id)]


def delete_expired_counters(tx: Tx, org_id: int) -> bool:
    """Deletes a few rows that are back at zero, or whose counter is gone. True if it did."""
    lock(tx, org_id)
    if expired := _first_expired(tx, org_id):
        tx.run(
            "DELETE FROM counters WHERE slot IN (SELECT slot FROM counters WHERE org_id = ? "
            "AND counter_id = ? AND changed_by <= ? ORDER BY changed_by LIMIT ?)",
            *(org_id, *expired, _ROWS_AT_ONCE),
        )
    return expired is not None


def _first_expired(tx: Tx, org_id: int) -> tuple[int, int] | None:
    """A counter that has rows to delete, and the latest `changed_by` that those can have."""
    policies = policies_in_force(tx, org_id).values()
    in_force = {one.id: one for policy in policies for one in policy.counters.values()}
    counter_id = -1
    while oldest := tx.one(
        "SELECT counter_id, changed_by FROM counters WHERE org_id = ? AND counter_id > ? "
        "ORDER BY counter_id, changed_by LIMIT 1",
        *(org_id, counter_id),
    ):
        counter_id, changed_by = oldest
        counter = in_force.get(counter_id)
        deadline = tx.now - lifetime(counter.over) if counter else 2**63 - 1
        if changed_by <= deadline:
            return counter_id, deadline
    return None

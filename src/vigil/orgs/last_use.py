"""When each key or session was last used. A node notes it in memory, and stores it later."""

from collections import defaultdict

from vigil.db.engine import Bulk
from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.orgs.keys import Key
from vigil.times import MINUTE, Clock

# A node may admit a cached key before it learns that the key has ended. That is not a use.
_STORE_FOR_KEYS = Bulk(
    "key_id bigint, used_at bigint",
    "UPDATE api_keys SET last_used_at = used_at FROM batch WHERE id = key_id "
    "AND used_at > coalesce(last_used_at, 0) AND used_at <= coalesce(revoked_at, used_at) "
    "AND used_at <= coalesce(expires_at, used_at)",
)
_STORE_FOR_PEOPLE = Bulk(
    "person_id bigint, used_at bigint",
    "UPDATE people SET last_used_at = used_at FROM batch WHERE id = person_id "
    "AND used_at > coalesce(last_used_at, 0)",
)


class RecentUses:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._unstored: dict[tuple[int, int], int] = {}  # The time of each use, by org and key.
        self._stored_at: dict[tuple[int, int], int] = {}

    def note(self, key: Key) -> None:
        self._unstored[key.org_id, key.id] = self._clock.now()

    def due(self) -> dict[int, dict[int, int]]:
        """The uses of the keys that were not stored in the last minute, by org and then by key."""
        since = self._clock.now() - MINUTE
        self._stored_at = {ids: at for ids, at in self._stored_at.items() if at > since}
        by_org: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for org_id, key_id in self._unstored.keys() - self._stored_at.keys():
            by_org[org_id][key_id] = self._unstored[org_id, key_id]
        return by_org

    def note_stored(self, org_id: int, uses: dict[int, int]) -> None:
        for key_id, used_at in uses.items():
            self._stored_at[org_id, key_id] = self._clock.now()
            if self._unstored.get((org_id, key_id)) == used_at:
                del self._unstored[org_id, key_id]


def store_uses(tx: Tx, org_id: int, uses: dict[int, int]) -> None:
    lock(tx, org_id)
    for statement in (_STORE_FOR_KEYS, _STORE_FOR_PEOPLE):  # No id is in both tables.
        tx.bulk(statement, list(uses.items()))

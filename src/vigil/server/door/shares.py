"""What each key may use of the server, so that one key's flood slows only that key.

A key has a share of the requests in flight, of the waits, of the bytes held in memory and of the
bytes stored a minute. While the server as a whole is past its own limit, every share of that kind
shrinks to a sixteenth, which leaves room for the keys that use little.
"""

import asyncio

from vigil.limits import ProcessorShare, TokenBucket
from vigil.orgs.keys import ANY_AGENT, Key
from vigil.times import Clock

MIB = 2**20
DEFAULT_STORAGE = 64 * MIB
SMALL_CALL_BYTES = 1024  # This much of each call or event does not count as stored.
MOST_REQUESTS = 1024
MOST_WAITS_OF_AN_AGENT = 1000
MOST_HELD_BYTES = 16 * MIB

_SERVERS_HELD_BYTES = 48 * MIB
_SHRINKAGE = 16
_READS_AT_ONCE = 3  # The database has one more reader, which is left for other keys.


class Quota:
    """An amount that is taken and given back, and that counts towards the server's total."""

    __slots__ = ("limit", "total", "used")

    def __init__(self, limit: int, total: "Quota | None" = None) -> None:
        self.limit = limit
        self.total = total
        self.used = 0

    def has_room(self, amount: int) -> bool:
        crowded = self.total is not None and self.total.used >= self.total.limit
        return self.used + amount <= (self.limit // _SHRINKAGE if crowded else self.limit)

    def add(self, amount: int) -> None:
        self.used += amount
        if self.total:
            self.total.used += amount


class Share:
    def __init__(self, requests: Quota, waits: Quota, held: Quota, storage: TokenBucket) -> None:
        self.requests = requests
        self.waits = waits
        self.held = held
        self.storage = storage
        self.processor = ProcessorShare()
        self.reads = asyncio.Semaphore(_READS_AT_ONCE)
        self.next_refusal = 0.0  # This is when its next refusal may be sent, on the loop's clock.


class Shares:
    def __init__(self, connections: int, storage_per_minute: int, clock: Clock) -> None:
        """Each request and each wait takes one of the server's `connections`."""
        self._connections = connections
        self._storage_per_minute = storage_per_minute
        self._clock = clock
        self._requests = Quota(connections // 4 + 1)
        self._waits = Quota(connections // 2 + 1)
        self._held = Quota(_SERVERS_HELD_BYTES)
        self._shares: dict[int, Share] = {}

    def of(self, key: Key) -> Share:
        return self._shares.get(key.id) or self._shares.setdefault(key.id, self._new(key))

    def _new(self, key: Key) -> Share:
        waits, held = self._connections // 2, 2 * MOST_HELD_BYTES
        if key.agent_id not in (None, ANY_AGENT):
            waits, held = min(waits, MOST_WAITS_OF_AN_AGENT), MOST_HELD_BYTES
        return Share(
            Quota(min(MOST_REQUESTS, self._connections // 4), self._requests),
            Quota(waits, self._waits),
            Quota(held, self._held),
            TokenBucket(self._storage_per_minute, self._storage_per_minute, self._clock),
        )

"""One counter's value for one key, over a sliding window.

- Amounts that arrive within the same hundredth of the window share a bucket.
- A bucket is forgotten one window after its latest amount, so never early, and at most a
  hundredth late.
- Without a window there is one bucket, which lasts for 30 days after its latest amount.
"""

from collections import deque
from decimal import Decimal
from functools import reduce

import msgspec

from vigil.gate.policy.settling.amounts import EXACT, ZERO, shortest
from vigil.times import DAY

_BUCKETS = 100
_Bucket = tuple[int, Decimal]  # This is the time of its latest amount, and its sum.
_decode = msgspec.json.Decoder(list[_Bucket]).decode


def lifetime(over: int | None) -> int:
    """How long after its last change a counter is back at zero."""
    return over or 30 * DAY


class Window:
    def __init__(self, over: int | None, stored: bytes | None = None) -> None:
        """`stored` comes from `encode`, under this or any other `over`."""
        self._lifetime = lifetime(over)
        self._width = over and -(-over // _BUCKETS)
        self._total = ZERO
        self._fill(_decode(stored) if stored else [])
        if not over or len(self._buckets) > _BUCKETS + 1:  # Then `over` may have changed.
            self._fill(list(self._regrouped().values()))

    @property
    def expires_at(self) -> int:
        return self._buckets[-1][0] + self._lifetime if self._buckets else 0

    def value(self, now: int) -> Decimal:
        self._forget(now)
        return shortest(self._total)

    def add(self, amount: Decimal, now: int) -> None:
        self._forget(now)
        if not amount:
            return
        self._total = EXACT.add(self._total, amount)
        # A clock that has stepped back also adds to the newest bucket.
        if self._buckets and self._place(now) <= self._place(self._buckets[-1][0]):
            latest, earlier = self._buckets.pop()
            now, amount = max(now, latest), EXACT.add(earlier, amount)
        self._buckets.append((now, amount))

    def merge(self, other: "Window") -> None:
        """Takes the larger of each bucket from another copy of the same counter."""
        buckets = self._regrouped()
        for place, (latest, amount) in other._regrouped().items():
            own_latest, own_amount = buckets.get(place, (latest, amount))
            buckets[place] = (max(latest, own_latest), max(amount, own_amount))
        self._fill(sorted(buckets.values()))

    def encode(self) -> bytes:
        return msgspec.json.encode(list(self._buckets))

    def _fill(self, buckets: list[_Bucket]) -> None:
        self._buckets = deque(buckets)
        self._total = reduce(EXACT.add, [amount for _, amount in buckets], ZERO)

    def _place(self, time: int) -> int:
        return time // self._width if self._width else 0

    def _regrouped(self) -> dict[int, _Bucket]:
        buckets: dict[int, _Bucket] = {}
        for latest, amount in self._buckets:
            _, earlier = buckets.get(place := self._place(latest), (latest, ZERO))
            buckets[place] = (latest, EXACT.add(earlier, amount))
        return buckets

    def _forget(self, now: int) -> None:
        while self._buckets and self._buckets[0][0] + self._lifetime <= now:
            self._total = EXACT.subtract(self._total, self._buckets.popleft()[1])

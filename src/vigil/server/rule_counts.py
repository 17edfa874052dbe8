"""Counts one org's decisions by verdict and rule, in a bounded number of series."""

from typing import get_args

from vigil.gate.policy import Status
from vigil.times import HOUR

MOST_SERIES = 500
OTHER_RULES = "(other)"  # No rule can have this id.


class RuleCounts:
    def __init__(self) -> None:
        # These always exist, so that Prometheus sees the first deny as an increase.
        self.counts: dict[tuple[str, str], int] = {(status, ""): 0 for status in get_args(Status)}
        self._last_seen: dict[tuple[str, str], int] = {}  # The idlest series of a rule is first.

    def add(self, status: Status, rule: str | None, now: int) -> None:
        series = status, rule or ""
        if rule and (self._last_seen.pop(series, None) or self._make_room(now)):
            self._last_seen[series] = now
        elif rule:
            series = status, OTHER_RULES
        self.counts[series] = self.counts.get(series, 0) + 1

    def _make_room(self, now: int) -> bool:
        """A series is dropped only after an idle hour, long after its last count was scraped."""
        if len(self._last_seen) < MOST_SERIES:
            return True
        idlest, last_seen = next(iter(self._last_seen.items()))
        if now - last_seen < HOUR:
            return False
        del self._last_seen[idlest], self.counts[idlest]
        return True

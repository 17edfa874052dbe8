"""One policy's counters, kept in memory while earlier or imagined calls are tried on it."""

from collections.abc import Mapping
from decimal import Decimal

from vigil.gate.policy.settling.assessment import Assessment, CounterUse
from vigil.gate.policy.settling.window import Window


class MemoryCounters:
    def __init__(self, initial: Mapping[str, Decimal] = {}, since: int = 0) -> None:
        """A counter in `initial` got that amount at the time `since`, under every key."""
        self._initial, self._since = initial, since
        self._windows: dict[tuple[str, bytes], Window] = {}

    def values(self, assessment: Assessment, now: int) -> dict[str, Decimal]:
        return {use.name: self._window(use).value(now) for use in assessment.counters}

    def grow(self, assessment: Assessment, now: int, asked: bool = False) -> None:
        for use in assessment.additions(asked):
            assert use.add
            self._window(use).add(use.add, now)

    def _window(self, use: CounterUse) -> Window:
        window = self._windows.get((use.name, use.key))
        if window is None:
            window = self._windows[use.name, use.key] = Window(use.over)
            if use.name in self._initial:
                window.add(self._initial[use.name], self._since)
        return window

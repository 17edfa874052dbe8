"""Finds the pace that a receiver will take, once it has asked for less.

Every refusal spends one of a delivery's attempts, so refusals must stay rare. After one, the lane
pauses, resumes a little below the rate that got through since the refusal before, and speeds up:
slowly at first, and quickly once it is past the old limit.
"""

import math

from vigil.webhooks.transport.attempt import LONGEST_PAUSE

_SHORTEST_PAUSE = 1.0
_FIRST_GAP = 0.05  # seconds between requests, while the receiver's rate is unknown
_NEGLIGIBLE_GAP = 0.001
_MARGIN = 1.1
_FADE = 0.8
_FEWEST_TO_DOUBLE = 20


class Throttle:
    """Times are in seconds on the monotonic clock."""

    def __init__(self) -> None:
        self.paused_until = 0.0
        self.next_start = 0.0
        self.accepted = 0  # requests that were not refused, since the last pause
        self._refused_at = -math.inf
        self._round_began: float | None = None  # the first refusal since a request got through
        self._pause = 0.0
        self._resuming_gap = _FIRST_GAP
        self._widened = False  # at the start of this round
        self._to_double = _FEWEST_TO_DOUBLE  # accepted requests after which the rate has doubled

    @property
    def gap(self) -> float:
        return self._resuming_gap * math.pow(0.5, (self.accepted / self._to_double) ** 3)

    @property
    def recovered(self) -> bool:
        return self.accepted >= self._to_double and self.gap < _NEGLIGIBLE_GAP

    def note_start(self, now: float) -> None:
        self.next_start = now + self.gap

    def note_accepted(self, started: float) -> None:
        self.accepted += started > self._refused_at

    def note_refused(self, started: float, now: float, asked: float, *, others_wait: bool) -> None:
        """`asked` is the receiver's `Retry-After`, or 0."""
        # Requests that were already on their way say nothing about the new pace.
        if started > self._refused_at:
            self._slow_down(now, others_wait)
        self._pause = min(LONGEST_PAUSE, max(self._pause, asked))
        self.paused_until = self.next_start = max(self.paused_until, now + self._pause)

    def _slow_down(self, now: float, others_wait: bool) -> None:
        if self._round_began is None:
            self._round_began, self._pause = now, _SHORTEST_PAUSE
        elif self.accepted:
            interval = (now - self._round_began) / self.accepted
            gap = _MARGIN * min(interval, self._widest_gap(self._round_began))
            self._widened, self._resuming_gap = gap > self._resuming_gap, gap
            self._to_double = max(_FEWEST_TO_DOUBLE, self.accepted)
            self._round_began, self._pause = now, _SHORTEST_PAUSE
        elif others_wait:  # A delivery that is alone keeps to its schedule.
            self._pause *= 2
        self._refused_at, self.accepted = now, 0

    def _widest_gap(self, round_began: float) -> float:
        """Limits the gap between requests. Light traffic, or refusals at any pace, can look like
        a low limit, so a wide gap lasts only while the receiver needs long pauses and it helps."""
        if self._widened and self.accepted == 1:
            return self._pause
        if self._pause > _SHORTEST_PAUSE:
            paused = self._refused_at - round_began + self._pause
            return min(LONGEST_PAUSE, self._resuming_gap + paused)
        return max(_SHORTEST_PAUSE, _FADE * self._resuming_gap)

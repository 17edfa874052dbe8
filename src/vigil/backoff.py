"""Doubles the wait before work that keeps failing is tried again."""

import time

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60


class Backoff:
    def __init__(self) -> None:
        self.seconds = 0.0
        self._until = 0.0

    @property
    def waiting(self) -> bool:
        return time.monotonic() < self._until

    def note_failure(self) -> None:
        self.seconds = min(_LONGEST_WAIT_SECONDS, 2 * self.seconds or _FIRST_WAIT_SECONDS)
        self._until = time.monotonic() + self.seconds

    def note_success(self) -> None:
        self.seconds = self._until = 0.0

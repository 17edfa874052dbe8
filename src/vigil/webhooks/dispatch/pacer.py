"""Slows publishers down while the server cannot send as fast as it accepts events.

While a healthy lane is behind, a publisher spends credit that only finished deliveries earn. If
the process then turns out to have time to spare, the receivers are the limit, and pacing stops.
"""

import asyncio
import time

from vigil.webhooks.outbox.publish import MAX_DELIVERIES

_BURST = 2000
_EARNED_PER_DELIVERY = 0.8  # This is under 1, so that the backlog shrinks.
_WINDOW_SECONDS = 0.05
_BUSY_CPU_SHARE = 0.45
_BUSY_DELIVERIES_PER_SECOND = 1000
_SHORTEST_REST, _LONGEST_REST = 0.1, 4.0


class Pacer:
    def __init__(self) -> None:
        self._engaged = False
        self._credit = 0.0
        self._fan_out: dict[int, float] = {}
        self._turn = asyncio.Lock()
        self._rest = _SHORTEST_REST
        self._rest_until = 0.0
        self._idle_windows = 0
        self._open_window()

    def note_backlog(self, behind: bool) -> None:
        if not behind:
            self._engaged = False
        elif not self._engaged and time.monotonic() >= self._rest_until:
            self._engaged, self._credit, self._idle_windows = True, _BURST / 2, 0
            self._open_window()

    def note_delivered(self) -> None:
        if self._engaged:
            self._delivered += 1
            self._credit = min(_BURST, self._credit + _EARNED_PER_DELIVERY)

    def note_published(self, org_id: int, events: int, deliveries: int) -> None:
        if events:
            self._fan_out[org_id] = deliveries / events

    async def admit(self, org_id: int, events: int) -> None:
        """Waits for credit. An event costs as many deliveries as the org's last ones made."""
        if not self._engaged:
            return
        async with self._turn:
            while self._engaged and self._credit <= 0:
                await asyncio.sleep(0.002)
                self._check_window()
            self._credit -= min(MAX_DELIVERIES, events * self._fan_out.get(org_id, 1))

    def _open_window(self) -> None:
        self._opened, self._cpu, self._delivered = time.monotonic(), time.process_time(), 0

    def _check_window(self) -> None:
        now = time.monotonic()
        elapsed = now - self._opened
        if elapsed < _WINDOW_SECONDS:
            return
        if (
            time.process_time() - self._cpu >= _BUSY_CPU_SHARE * elapsed
            and self._delivered >= _BUSY_DELIVERIES_PER_SECOND * elapsed
        ):
            self._idle_windows, self._rest = 0, _SHORTEST_REST
        else:
            self._idle_windows += 1
        if self._idle_windows >= 2:
            self._engaged, self._rest_until = False, now + self._rest
            self._rest = min(_LONGEST_REST, 2 * self._rest)
        self._open_window()

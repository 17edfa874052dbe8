"""Shares this node's sockets, and each turn of its event loop, among the lanes."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable

from vigil.webhooks.dispatch.lane import Lane

# Starting more requests than the process can serve only slows each one, and an event with many
# webhooks must not hold up everything else.
_STARTS_A_TURN = 32
# Requests to receivers that hang start this far apart. Otherwise they would time out and start
# again in waves, and each wave would delay the healthy receivers.
_HANGING_GAP_SECONDS = 0.005


class SocketLimits:
    def __init__(self, most: int, resume: Callable[[Lane], None]) -> None:
        """`resume` is called, in order of arrival, for a lane that had to wait."""
        self._most = most
        self._resume = resume
        self._used = 0
        self._starts_left = _STARTS_A_TURN
        self._loop = asyncio.get_running_loop()
        self._in_gap = False
        self._awaiting_gap: OrderedDict[Lane, None] = OrderedDict()
        self._awaiting_turn: OrderedDict[Lane, None] = OrderedDict()
        self._awaiting_socket: OrderedDict[Lane, None] = OrderedDict()

    def take(self, lane: Lane) -> bool:
        if not self._starts_left:
            self._awaiting_turn[lane] = None
            return False
        if lane.sending:
            # A lane gets another socket only while it has fewer than are left, so hanging
            # receivers cannot use them all. It tries again when one of its requests ends.
            if lane.sending >= self._most * (0.75 if lane.healthy else 0.5) - self._used:
                return False
        elif self._used >= self._most:
            self._awaiting_socket[lane] = None
            return False
        if lane.hanging:
            if self._in_gap:
                self._awaiting_gap[lane] = None
                return False
            self._in_gap = True
            self._loop.call_later(_HANGING_GAP_SECONDS, self._end_gap)
        if self._starts_left == _STARTS_A_TURN:
            self._loop.call_soon(self._new_turn)
        self._starts_left -= 1
        self._used += 1
        lane.sending += 1
        return True

    def put_back(self, lane: Lane) -> None:
        self._used -= 1
        lane.sending -= 1
        self._resume_socket_waiters()

    def _new_turn(self) -> None:
        self._starts_left = _STARTS_A_TURN
        self._resume_socket_waiters()
        while self._awaiting_turn and self._starts_left:
            self._resume(self._awaiting_turn.popitem(last=False)[0])

    def _end_gap(self) -> None:
        self._in_gap = False
        while self._awaiting_gap and not self._in_gap:
            self._resume(self._awaiting_gap.popitem(last=False)[0])

    def _resume_socket_waiters(self) -> None:
        while self._awaiting_socket and self._used < self._most and self._starts_left:
            self._resume(self._awaiting_socket.popitem(last=False)[0])

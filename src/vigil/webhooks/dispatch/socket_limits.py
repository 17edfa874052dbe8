"""Shares this node's sockets, and each turn of its event loop, among the lanes."""

import asyncio
from collections.abc import Callable

from vigil.webhooks.dispatch.lane import Lane

# More in flight than the process can serve only slows each request, and a wide fan-out must not
# hold up everything else.
_STARTS_A_TURN = 32
# Between requests to receivers that hang. Started together, they would time out together, for
# ever, and each such wave would delay the healthy ones.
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
        self._awaiting_gap: dict[Lane, None] = {}
        self._awaiting_turn: dict[Lane, None] = {}
        self._awaiting_socket: dict[Lane, None] = {}

    def take(self, lane: Lane) -> bool:
        if not self._starts_left:
            self._awaiting_turn[lane] = None
            return False
        if lane.sending:
            # A further socket only while more than that is left, so that hanging receivers
            # cannot use them all. The lane tries again when one of its own requests ends.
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
            self._resume(_pop_first(self._awaiting_turn))

    def _end_gap(self) -> None:
        self._in_gap = False
        while self._awaiting_gap and not self._in_gap:
            self._resume(_pop_first(self._awaiting_gap))

    def _resume_socket_waiters(self) -> None:
        while self._awaiting_socket and self._used < self._most and self._starts_left:
            self._resume(_pop_first(self._awaiting_socket))


def _pop_first(lanes: dict[Lane, None]) -> Lane:
    first = next(iter(lanes))
    del lanes[first]
    return first

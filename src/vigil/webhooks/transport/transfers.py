"""Runs libcurl's transfers from the event loop.

pycurl's own asyncio support spends as long again on futures and watchers as libcurl does on the
request. Here the loop watches one selector, and one turn serves every socket that is ready.
"""

import asyncio
import math
import selectors
import time
from collections.abc import Callable

import pycurl

_INTERESTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}


class Transfers:
    def __init__(self, most_connections: int, fail: Callable[[Exception], None]) -> None:
        """`fail` is told of a fault in VIGIL or libcurl itself, never of a failed request."""
        self._fail = fail
        self._loop = asyncio.get_running_loop()
        self._running: dict[pycurl.Curl, Callable[[int], None]] = {}
        self._selector = selectors.DefaultSelector()
        self._watched: set[int] = set()
        self._next_turn: asyncio.Handle | None = None
        self._timer: asyncio.Handle | None = None
        self._timer_due = math.inf
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        # Idle connections count too, and make way for new ones.
        for bound in (pycurl.M_MAXCONNECTS, pycurl.M_MAX_TOTAL_CONNECTIONS):
            self._multi.setopt(bound, most_connections)
        self._loop.add_reader(self._selector.fileno(), self._turn)

    def start(self, curl: pycurl.Curl, ended: Callable[[int], None]) -> None:
        """`ended` is later called with libcurl's code for the outcome."""
        self._multi.add_handle(curl)
        self._running[curl] = ended
        if self._next_turn is None:
            self._next_turn = self._loop.call_soon(self._turn_for_new)

    def close(self) -> None:
        """What is still running never ends."""
        for call in (self._next_turn, self._timer):
            if call:
                call.cancel()
        self._loop.remove_reader(self._selector.fileno())
        while self._running:
            self._multi.remove_handle(self._running.popitem()[0])
        self._multi.close()
        self._selector.close()

    def _watch(self, what: int, socket: int, _multi: object, _assigned: object) -> None:
        if socket in self._watched:
            self._watched.remove(socket)
            self._selector.unregister(socket)
        if what in _INTERESTS:
            self._selector.register(socket, _INTERESTS[what])
            self._watched.add(socket)

    def _turn_for_new(self) -> None:
        self._next_turn = None
        self._turn()

    def _turn_for_timer(self) -> None:
        self._timer, self._timer_due = None, math.inf
        self._turn()

    def _turn(self) -> None:
        try:
            for key, _ in self._selector.select(0):
                self._multi.socket_action(key.fd, 0)
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
            self._report_ended()
            self._set_timer()
        except Exception as fault:
            self._fail(fault)

    def _report_ended(self) -> None:
        _, succeeded, failed = self._multi.info_read()
        for curl in succeeded:
            self._multi.remove_handle(curl)
            self._running.pop(curl)(pycurl.E_OK)
        for curl, code, _ in failed:
            self._multi.remove_handle(curl)
            self._running.pop(curl)(code)

    def _set_timer(self) -> None:
        """Only ever brought forward: a turn that comes early costs less than a timer a request."""
        if self._next_turn or (wait_ms := self._multi.timeout()) < 0:
            return
        if (due := time.monotonic() + wait_ms / 1000) < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(wait_ms / 1000, self._turn_for_timer)
            self._timer_due = due

"""Runs libcurl's transfers from the event loop.

libcurl sends for half the CPU of aiohttp's client and, unlike pyreqwest, has a hook for the address
check. It stays on the loop's thread, because pycurl lacks `poll` and `wakeup`, and its callbacks
need the interpreter. pycurl's own asyncio support would spend as long on futures and watchers as
libcurl does on the request, so the loop watches one selector that serves every ready socket.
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
    def __init__(self, most_connections: int) -> None:
        self._loop = asyncio.get_running_loop()
        # This gets a fault in VIGIL or libcurl itself, and never that of a failed request.
        self.fault: asyncio.Future[None] = self._loop.create_future()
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
        """`ended` is later called with libcurl's error number, or 0."""
        self._multi.add_handle(curl)
        self._running[curl] = ended
        if self._next_turn is None:
            self._next_turn = self._loop.call_soon(self._turn_for_new)

    def close(self) -> None:
        """A transfer that is still running never reports its end."""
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
            # Keeping a socket registered between requests gains at most 4%, and would need a
            # check for reused descriptors.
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
            if not self.fault.done():
                self.fault.set_exception(fault)

    def _report_ended(self) -> None:
        _, succeeded, failed = self._multi.info_read()
        for curl, code, _ in [(each, pycurl.E_OK, "") for each in succeeded] + failed:
            self._multi.remove_handle(curl)
            self._running.pop(curl)(code)

    def _set_timer(self) -> None:
        """The timer only moves earlier, since an early turn costs less than a timer a request."""
        if self._next_turn or (wait_ms := self._multi.timeout()) < 0:
            return
        if (due := time.monotonic() + wait_ms / 1000) < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(wait_ms / 1000, self._turn_for_timer)
            self._timer_due = due

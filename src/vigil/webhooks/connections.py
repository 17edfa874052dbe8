"""Opens connections: only to addresses that pass the check, and never more than fit."""

import asyncio
import errno
import socket
import time
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.client_proto import ResponseHandler
from aiohttp.client_reqrep import ConnectionKey

from vigil.webhooks.addresses import Network, objection

_PROXY_LOOKUP_SECONDS = 2


class Blocked(aiohttp.ClientError):
    """The address check refused; the message says why."""


@dataclass
class Dial:
    """One try at a new connection."""

    started: float  # on the monotonic clock
    tls: bool
    proxied: bool
    sockets: list[socket.socket] = field(default_factory=list)
    refusal: str | None = None
    spare: int = 0  # sockets that race its first one
    connected: bool = False


# The running task's latest. A request on a pooled connection makes none, and so pays nothing.
last_dial: ContextVar[Dial] = ContextVar("last_dial")


class CheckedConnector(aiohttp.TCPConnector):
    def __init__(
        self,
        allowed: Sequence[Network],
        resolver: AbstractResolver,
        most_sockets: int,
        *,
        pooled: bool,
    ) -> None:
        super().__init__(
            limit=0, resolver=resolver, socket_factory=self._open_socket, force_close=not pooled
        )
        self._allowed = allowed
        self._most_sockets = most_sockets
        self._spare_left = most_sockets // 8

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        dial = Dial(time.monotonic(), req.is_ssl(), req.proxy is not None)
        last_dial.set(dial)
        await self._close_surplus()
        if dial.proxied:
            await self._check_behind_proxy(req.host, req.port or 0, tls=dial.tls)
        try:
            protocol = await super()._create_connection(req, traces, timeout)
        except aiohttp.ClientConnectorError:
            if dial.refusal and not dial.sockets:
                raise Blocked(dial.refusal) from None
            raise
        finally:
            self._spare_left += dial.spare
        dial.connected = True
        return protocol

    def _open_socket(self, target: tuple[Any, ...]) -> socket.socket:
        """Sees every new connection, after DNS, so a name cannot change its answer in between."""
        family, kind, protocol, _, address = target
        dial = last_dial.get()
        if not dial.proxied and (
            refusal := objection(ip_address(address[0]), self._allowed, tls=dial.tls)
        ):
            dial.refusal = dial.refusal or refusal
            raise OSError(errno.EACCES, refusal)
        if any(earlier.fileno() >= 0 for earlier in dial.sockets):
            if not self._spare_left:
                raise OSError(errno.EMFILE, "too many sockets")
            self._spare_left -= 1
            dial.spare += 1
        dial.sockets.append(socket.socket(family, kind, protocol))
        return dial.sockets[-1]

    async def _check_behind_proxy(self, host: str, port: int, *, tls: bool) -> None:
        """The proxy picks the address, so all that the name has here must pass. A name that has
        none here is the proxy's to judge: such networks often have no outside DNS."""
        try:
            async with asyncio.timeout(_PROXY_LOOKUP_SECONDS):
                found = await self._resolve_host(host, port)
        except OSError:
            if tls:
                return
            raise Blocked(
                "plain http needs a name that resolves here, into an --allow-network range; "
                "use https"
            ) from None
        for result in found:
            if refusal := objection(ip_address(result["host"]), self._allowed, tls=tls):
                raise Blocked(refusal)

    async def _close_surplus(self) -> None:
        """aiohttp bounds only the connections in use. Receivers with most idle ones give first."""
        idle = self._conns.values()
        surplus = len(self._acquired) + sum(map(len, idle)) - self._most_sockets
        if surplus <= 0:
            return
        for _ in range(surplus):
            if most := max(idle, key=len, default=None):
                most.popleft()[0].abort()
        await asyncio.sleep(0)  # the loop frees their descriptors

    def _release(
        self, key: ConnectionKey, protocol: ResponseHandler, *, should_close: bool = False
    ) -> None:
        # A polite close waits for the peer, so a hanging one would keep its descriptor.
        transport = protocol.transport
        super()._release(key, protocol, should_close=should_close)
        if transport and protocol.transport is None:
            transport.abort()

"""Makes one signed request, to an address that passed the check."""

import asyncio
import errno
import resource
import socket
import time
from collections.abc import Sequence
from functools import partial
from ipaddress import ip_address
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver

from vigil.signing import signature_header
from vigil.times import Clock
from vigil.webhooks import formats
from vigil.webhooks.addresses import Network, objection
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.event import Event
from vigil.webhooks.results import Attempt

REPLY_BYTES = 1024


class Sender:
    def __init__(
        self,
        allowed: Sequence[Network],
        timeout: float,
        clock: Clock,
        resolver: AbstractResolver | None = None,
    ) -> None:
        self.timeout = timeout
        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.most_requests = min(1024, open_files // 2)
        self._allowed = allowed
        self._clock = clock
        self._resolver = resolver or aiohttp.AsyncResolver()
        self._sessions = {"http": self._session(tls=False), "https": self._session(tls=True)}

    async def send(self, endpoint: Endpoint, delivery_id: str, event: Event) -> Attempt:
        """Takes at most `timeout`. Whatever the receiver or the network does is an `Attempt`."""
        body = formats.render(endpoint.config.format, delivery_id, endpoint.org, event)
        keys = [endpoint.config.secret.encode()]
        headers = {
            "Content-Type": "application/json",
            "X-VIGIL-Event": event.name,
            "X-VIGIL-Delivery": delivery_id,
            "X-VIGIL-Signature": signature_header(keys, body, self._clock.now() // 1000),
        }
        started = time.monotonic()
        status, reply, error = None, b"", None
        try:
            async with (
                asyncio.timeout(self.timeout),
                self._sessions[endpoint.target.url.scheme].post(
                    endpoint.target.url, data=body, headers=headers, allow_redirects=False
                ) as response,
            ):
                status = response.status
                reply = await response.content.read(REPLY_BYTES)
        except TimeoutError:
            error = f"no answer within {self.timeout:g}s"
        except (aiohttp.ClientError, OSError) as fault:
            error = getattr(fault, "strerror", None) or type(fault).__name__
        if status is not None:
            error = None if 200 <= status < 300 else f"HTTP {status}"
        return Attempt(started, time.monotonic(), status, error, reply)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
        await self._resolver.close()

    def _session(self, *, tls: bool) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            limit=0, resolver=self._resolver, socket_factory=partial(self._open_socket, tls)
        )
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(),
            headers={"User-Agent": "VIGIL", "Accept-Encoding": "identity"},
        )

    def _open_socket(self, tls: bool, target: tuple[Any, ...]) -> socket.socket:
        """Sees every new connection, after DNS, so a name cannot change its answer in between."""
        family, kind, protocol, _, address = target
        if refusal := objection(ip_address(address[0]), self._allowed, tls=tls):
            raise OSError(errno.EACCES, refusal)
        return socket.socket(family, kind, protocol)

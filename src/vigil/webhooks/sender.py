"""Makes one signed request, to an address that passed the check."""

import asyncio
import resource
import time
from collections.abc import Sequence
from contextlib import suppress

import aiohttp
from aiohttp.abc import AbstractResolver
from multidict import istr
from yarl import URL

from vigil.signing import signature_header
from vigil.times import Clock
from vigil.webhooks.addresses import Network
from vigil.webhooks.connections import CheckedConnector, Dial, last_dial
from vigil.webhooks.diagnosis import explain_fault, explain_status, requested_pause
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.event import Event
from vigil.webhooks.formats import render
from vigil.webhooks.results import Attempt

REPLY_BYTES = 1024

# The status has settled the attempt; the rest is read only to show it and to keep the connection.
_LONGEST_READ_BYTES = 32 * 1024
_LONGEST_READ_SECONDS = 1
_MOST_OPEN_FILES = 8192
_EVENT, _DELIVERY, _SIGNATURE = map(
    istr, ["X-VIGIL-Event", "X-VIGIL-Delivery", "X-VIGIL-Signature"]
)


class Sender:
    def __init__(
        self,
        allowed: Sequence[Network],
        timeout: float,
        clock: Clock,
        resolver: AbstractResolver | None = None,
        *,
        public_url: str = "",
        proxy: str | None = None,
    ) -> None:
        self.timeout = timeout
        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        open_files = open_files if 0 <= open_files < _MOST_OPEN_FILES else _MOST_OPEN_FILES
        self.most_requests = min(1024, open_files // 2)
        self._clock = clock
        self._public_url = public_url
        self._resolver = resolver or aiohttp.AsyncResolver()
        self._pooled, self._fresh = (
            aiohttp.ClientSession(
                connector=CheckedConnector(allowed, self._resolver, open_files // 2, pooled=pooled),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                timeout=aiohttp.ClientTimeout(),
                proxy=URL(proxy) if proxy else None,
            )
            for pooled in (True, False)
        )

    async def send(self, endpoint: Endpoint, delivery_id: str, event: Event) -> Attempt:
        """Takes at most `timeout`. Whatever the receiver or the network does is an `Attempt`."""
        target, now = endpoint.target, self._clock.now()
        body = render(endpoint, delivery_id, event, self._public_url)
        headers = target.headers.copy()
        headers[_EVENT] = event.name
        headers[_DELIVERY] = delivery_id
        headers[_SIGNATURE] = signature_header(target.signing_keys(now), body, now // 1000)
        started = time.monotonic()
        try:
            async with asyncio.timeout(self.timeout):
                for session in (self._pooled, self._fresh):
                    try:
                        response = await session.request(
                            "POST",
                            target.url,
                            data=body,
                            headers=headers,
                            allow_redirects=False,
                            ssl=target.ssl,
                            server_hostname=target.server_name,
                        )
                        break
                    except aiohttp.ClientConnectionError:
                        # Unless the receiver had closed a connection that sat in the pool.
                        if session is self._fresh or _dial_since(started):
                            raise
        except Exception as fault:  # one receiver's oddity must not stop the server
            error = explain_fault(endpoint, fault, _dial_since(started), self.timeout)
            return Attempt(started, time.monotonic(), None, error)
        try:
            if response.content.is_eof():
                reply = response.content.read_nowait(_LONGEST_READ_BYTES)
            else:
                reply = await _read_briefly(response, started + self.timeout - time.monotonic())
        except Exception:  # a broken body does not undo the status
            reply = b""
        finally:
            response.release()
        status = response.status
        shown = reply and target.masked(reply)[:REPLY_BYTES]
        if 200 <= status < 300:
            return Attempt(started, time.monotonic(), status, None, shown)
        error = explain_status(endpoint, status, response.headers.get("Location"), reply)
        pause = 0.0
        if status in (429, 503) and (wish := response.headers.get("Retry-After")):
            pause = requested_pause(wish, self._clock.now())
        return Attempt(started, time.monotonic(), status, error, shown, pause)

    async def close(self) -> None:
        await self._pooled.close()
        await self._fresh.close()
        await self._resolver.close()


def _dial_since(started: float) -> Dial | None:
    dial = last_dial.get(None)
    return dial if dial and dial.started >= started else None


async def _read_briefly(response: aiohttp.ClientResponse, seconds_left: float) -> bytes:
    reply = b""
    with suppress(TimeoutError):
        async with asyncio.timeout(min(seconds_left, _LONGEST_READ_SECONDS)):
            while chunk := await response.content.read(_LONGEST_READ_BYTES - len(reply)):
                reply += chunk
    return reply

"""Makes one signed request, to an address that passed the check."""

import resource
import time
from collections.abc import Sequence
from ipaddress import ip_address

import aiohttp
import pycurl
from aiohttp.abc import AbstractResolver

from vigil.signing import signature_header
from vigil.times import Clock
from vigil.webhooks.addresses import Network, objection
from vigil.webhooks.connections import Egress, Handle, Handles
from vigil.webhooks.diagnosis import explain_fault, explain_status, explain_unresolved
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.event import Event
from vigil.webhooks.formats import render
from vigil.webhooks.lookups import Lookups
from vigil.webhooks.results import Attempt
from vigil.webhooks.target import Target

REPLY_BYTES = 1024
LONGEST_PAUSE = 60

_MOST_OPEN_FILES = 4096
_PROXY_LOOKUP_SECONDS = 2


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
        self._egress = Egress(allowed, proxy, open_files)
        self._handles = Handles(self._egress)
        self._lookups = Lookups(
            aiohttp.AsyncResolver() if resolver is None else resolver,
            min(_PROXY_LOOKUP_SECONDS, timeout / 2) if proxy else timeout,
            keep_misses=bool(proxy),
        )
        self._multi = pycurl.AsyncCurlMulti()
        # Idle connections count too, and make way for new ones.
        for bound in (pycurl.M_MAXCONNECTS, pycurl.M_MAX_TOTAL_CONNECTIONS):
            self._multi.setopt(bound, open_files * 9 // 16)

    async def send(self, endpoint: Endpoint, delivery_id: str, event: Event) -> Attempt:
        """Takes at most `timeout`. Whatever the receiver or the network does is an `Attempt`."""
        target, now, started = endpoint.target, self._clock.now(), time.monotonic()
        timeout = self.timeout
        addresses = target.literal or self._lookups.recent(target.host, now)
        if addresses is None:
            addresses = await self._lookups.ask(target.host, now)
            timeout -= time.monotonic() - started
        if (self._egress.proxy or not addresses) and (error := self._obstacle(target, addresses)):
            return Attempt(started, time.monotonic(), None, error)

        body = render(endpoint, delivery_id, event, self._public_url)
        signature = signature_header(target.signing_keys(now), body, now // 1000)
        headers = [
            *target.headers,
            f"X-VIGIL-Event: {event.name}",
            f"X-VIGIL-Delivery: {delivery_id}",
            f"X-VIGIL-Signature: {signature}",
        ]
        handle = self._handles.take(target)
        if handle.timeout != timeout:
            handle.limit(timeout)
        if handle.addresses is not addresses and addresses and not target.literal:
            handle.aim(addresses)
        curl, fault = handle.curl, pycurl.E_OK
        curl.setopt(pycurl.HTTPHEADER, headers)
        curl.setopt(pycurl.POSTFIELDS, body)
        try:
            await self._multi.add_handle(curl)
        except pycurl.error as failure:
            fault = await self._with_new_key(handle, _number(failure), started)
        status = curl.getinfo(pycurl.RESPONSE_CODE)
        if 200 <= status < 300:  # a broken or endless body does not undo it
            shown = handle.reply and target.masked(handle.reply)[:REPLY_BYTES]
            attempt = Attempt(started, time.monotonic(), status, None, shown)
        else:
            attempt = self._failure(endpoint, handle, started, status, fault)
        self._handles.put_back(handle)
        return attempt

    async def close(self) -> None:
        await self._multi.aclose()
        self._handles.close()
        await self._lookups.close()

    async def _with_new_key(self, handle: Handle, fault: int, started: float) -> int:
        """Goes on from a stop at a key that the handle had not met. Returns the last fault."""
        while fault == pycurl.E_SSL_PINNEDPUBKEYNOTMATCH and handle.accept_key():
            handle.limit(started + self.timeout - time.monotonic())
            try:
                await self._multi.add_handle(handle.curl)
                fault = pycurl.E_OK
            except pycurl.error as failure:
                fault = _number(failure)
        return fault

    def _obstacle(self, target: Target, addresses: list[str]) -> str | None:
        """A proxy picks the address, so all that the name has here must pass. A name that has
        none here is the proxy's to judge: such networks often have no outside DNS."""
        if not addresses and not (self._egress.proxy and target.tls):
            return explain_unresolved(target, proxied=bool(self._egress.proxy))
        for address in addresses:
            if refusal := objection(ip_address(address), self._egress.allowed, tls=target.tls):
                return f"blocked: {refusal}"
        return None

    def _failure(
        self, endpoint: Endpoint, handle: Handle, started: float, status: int, fault: int
    ) -> Attempt:
        target, curl = endpoint.target, handle.curl
        # A proxy's refusal to open a tunnel is no answer from the receiver.
        if status < 300 or curl.getinfo(pycurl.HTTP_CONNECTCODE) >= 300:
            error = explain_fault(target, handle, fault, self.timeout, bool(self._egress.proxy))
            return Attempt(started, time.monotonic(), None, error)
        error = explain_status(endpoint, handle, status)
        pause = min(curl.getinfo(pycurl.RETRY_AFTER), LONGEST_PAUSE) if status in (429, 503) else 0
        shown = target.masked(handle.reply)[:REPLY_BYTES]
        return Attempt(started, time.monotonic(), status, error, shown, max(0, pause))


def _number(failure: pycurl.error) -> int:
    """pycurl's own errors have only a message."""
    return failure.args[0] if isinstance(failure.args[0], int) else pycurl.E_FAILED_INIT

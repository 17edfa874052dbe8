"""Makes one signed request, to an address that passed the check."""

import asyncio
import resource
import time
from collections.abc import Callable, Sequence
from functools import partial
from ipaddress import ip_address

import aiohttp
import pycurl
from aiohttp.abc import AbstractResolver
from msgspec import Struct

from vigil.events.shapes import Event
from vigil.signing import signature_header
from vigil.times import Clock
from vigil.webhooks.addresses import Network, objection
from vigil.webhooks.subscriptions.request_template import RequestTemplate
from vigil.webhooks.subscriptions.settings import UNREADABLE
from vigil.webhooks.subscriptions.webhook import Webhook
from vigil.webhooks.transport.attempt import LONGEST_PAUSE, Attempt
from vigil.webhooks.transport.diagnosis import (
    UNREADABLE_SETTINGS,
    explain_fault,
    explain_own_fault,
    explain_status,
    explain_unresolved,
)
from vigil.webhooks.transport.handles import Egress, Handle, Handles
from vigil.webhooks.transport.lookups import Lookups
from vigil.webhooks.transport.transfers import Transfers

REPLY_BYTES = 1024

_MOST_OPEN_FILES = 4096
_PROXY_LOOKUP_SECONDS = 2

Ended = Callable[[Attempt], None]


class _Request(Struct, gc=False):
    webhook: Webhook
    delivery_id: str
    event: Event
    ended: Ended
    now: int
    started: float  # on the monotonic clock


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
        proxy_checks_addresses: bool = False,
    ) -> None:
        self.timeout = timeout
        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        open_files = open_files if 0 <= open_files < _MOST_OPEN_FILES else _MOST_OPEN_FILES
        self.most_requests = min(1024, open_files // 2)
        self._clock = clock
        self._public_url = public_url
        self._proxy_checks_addresses = bool(proxy) and proxy_checks_addresses
        self._egress = Egress(allowed, proxy, open_files)
        self._handles = Handles(self._egress)
        self._lookups = Lookups(
            aiohttp.AsyncResolver() if resolver is None else resolver,
            min(_PROXY_LOOKUP_SECONDS, timeout / 2) if proxy else timeout,
            keep_misses=bool(proxy),
        )
        self._loop = asyncio.get_running_loop()
        self._transfers = Transfers(open_files * 9 // 16)
        self.fault = self._transfers.fault
        self._looking_up: set[asyncio.Task[None]] = set()

    def start(self, webhook: Webhook, delivery_id: str, event: Event, ended: Ended) -> None:
        """Calls `ended` later and within `timeout`, whatever goes wrong with this request."""
        now = self._clock.now()
        request = _Request(webhook, delivery_id, event, ended, now, time.monotonic())
        if webhook.settings is UNREADABLE:
            self._end_unsent(request, UNREADABLE_SETTINGS)
            return
        try:
            template = webhook.template
            addresses = template.literal or self._lookups.recent(template.host, now)
            if addresses and not self._egress.proxy:
                self._transfer(request, addresses, self.timeout)
            else:
                task = self._loop.create_task(self._look_up_first(request, addresses))
                self._looking_up.add(task)
                task.add_done_callback(self._looking_up.discard)
        except Exception as fault:
            self._end_unsent(request, explain_own_fault(fault), fault)

    async def send(self, webhook: Webhook, delivery_id: str, event: Event) -> Attempt:
        answer: asyncio.Queue[Attempt] = asyncio.Queue()
        self.start(webhook, delivery_id, event, answer.put_nowait)
        return await answer.get()

    async def close(self) -> None:
        for task in self._looking_up:
            task.cancel()
        self._transfers.close()
        self._handles.close()
        await self._lookups.close()

    async def _look_up_first(self, request: _Request, addresses: list[str] | None) -> None:
        template = request.webhook.template
        try:
            if addresses is None:
                addresses = await self._lookups.ask(template.host, request.now)
            if (self._egress.proxy or not addresses) and (
                error := self._objection_to(template, addresses)
            ):
                self._end_unsent(request, error)
            else:
                self._transfer(request, addresses, self._time_left(request))
        except Exception as fault:
            self._end_unsent(request, explain_own_fault(fault), fault)

    def _end_unsent(self, request: _Request, error: str, fault: Exception | None = None) -> None:
        attempt = Attempt(request.started, time.monotonic(), None, error, fault=fault)
        self._loop.call_soon(request.ended, attempt)

    def _time_left(self, request: _Request) -> float:
        return request.started + self.timeout - time.monotonic()

    def _transfer(self, request: _Request, addresses: list[str], timeout: float) -> None:
        webhook, event = request.webhook, request.event
        template = webhook.template
        body = webhook.render(request.delivery_id, event, self._public_url)
        signature = signature_header(template.signing_keys(request.now), body, request.now // 1000)
        headers = [
            *template.headers,
            f"X-VIGIL-Event: {event.name}".encode(),
            f"X-VIGIL-Delivery: {request.delivery_id}".encode(),
            f"X-VIGIL-Signature: {signature}".encode(),
        ]
        handle = self._handles.take(template)
        handle.set_timeout(timeout)
        if handle.addresses is not addresses and addresses and not template.literal:
            handle.use_addresses(addresses)
        curl = handle.curl
        curl.setopt(pycurl.HTTPHEADER, headers)
        curl.setopt(pycurl.POSTFIELDS, body)
        self._transfers.start(curl, partial(self._end_transfer, request, handle))

    def _end_transfer(self, request: _Request, handle: Handle, code: int) -> None:
        """`code` is libcurl's error number."""
        try:
            if code and _may_go_again(handle, code):
                handle.set_timeout(self._time_left(request))
                self._transfers.start(handle.curl, partial(self._end_transfer, request, handle))
                return
            attempt = self._attempt_of(request, handle, code)
        except Exception as fault:
            error = explain_own_fault(fault)
            attempt = Attempt(request.started, time.monotonic(), None, error, fault=fault)
        self._handles.put_back(handle)
        request.ended(attempt)

    def _objection_to(self, template: RequestTemplate, addresses: list[str]) -> str | None:
        """Says why the request may not be sent. A proxy picks the address, so each must pass. A
        name with no address here goes only to a proxy that checks addresses itself."""
        if not addresses and not (self._proxy_checks_addresses and template.tls):
            return explain_unresolved(template, proxied=bool(self._egress.proxy))
        for address in addresses:
            if refusal := objection(ip_address(address), self._egress.allowed, tls=template.tls):
                return f"blocked: {refusal}"
        return None

    def _attempt_of(self, request: _Request, handle: Handle, code: int) -> Attempt:
        webhook, info, error = request.webhook, handle.curl.getinfo, None
        status = info(pycurl.RESPONSE_CODE)
        # A broken or endless body does not undo a 2xx.
        if not 200 <= status < 300 or webhook.format.refuses(handle.reply):
            # A proxy's refusal to open a tunnel is no answer from the receiver.
            if status < 200 or info(pycurl.HTTP_CONNECTCODE) >= 300:
                error = explain_fault(handle, code, self.timeout, bool(self._egress.proxy))
                return Attempt(request.started, time.monotonic(), None, error)
            error = explain_status(webhook, handle, status)
        pause = min(info(pycurl.RETRY_AFTER), LONGEST_PAUSE) if status in (429, 503) else 0
        shown = handle.reply and handle.template.masked(handle.reply)[:REPLY_BYTES]
        return Attempt(request.started, time.monotonic(), status, error, shown, max(0, pause))


def _may_go_again(handle: Handle, code: int) -> bool:
    """Says whether the handle stopped the request itself, and is now set up to go on."""
    if code == pycurl.E_SSL_PINNEDPUBKEYNOTMATCH:
        return handle.accept_key()
    return code == pycurl.E_ABORTED_BY_CALLBACK and handle.insist_on_new_connection()

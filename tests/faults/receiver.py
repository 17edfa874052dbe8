"""A receiver that flaps, and that remembers everything that it was sent. It is kept cheap."""

import asyncio
import hmac
import re
from dataclasses import dataclass, field

import msgspec

from tests.faults.journal import Promise

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: (\d+)")
_DELIVERY = re.compile(rb"(?i)\r\nx-vigil-delivery: (\S+)")
_SIGNATURE = re.compile(rb"(?i)\r\nx-vigil-signature: t=(\d+),v1=(\w+)")
_REPLY = b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n"
_ALWAYS_REFUSED = 499  # one event in so many, so that some deliveries die


class _Data(msgspec.Struct, gc=False):
    event_id: int
    serial: int | None = None


class _Envelope(msgspec.Struct, gc=False):
    id: str
    data: _Data


class Arrivals(msgspec.Struct, gc=False):
    """Of one event, for one webhook."""

    id: str
    body_hash: int
    serial: int | None
    accepted: int = 0


@dataclass
class Hook:
    events: list[str]
    id: int = 0
    secret: bytes = b""
    arrivals: dict[int, Arrivals] = field(default_factory=dict)  # by event id


_decode = msgspec.json.Decoder(_Envelope).decode


class Receiver:
    def __init__(self, report):
        self.transports = set()
        self._report = report
        self._hooks = {}
        self._mood = 200
        self._picky = False

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _Inbound(self), "127.0.0.1", 0, backlog=4096
        )
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for transport in list(self.transports):
            transport.abort()

    def add(self, hook):
        """Returns its URL."""
        path = f"/{len(self._hooks)}"
        self._hooks[path.encode()] = hook
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{path}"

    async def flap(self, chance):
        self._picky = True
        try:
            while True:
                self._mood = chance.choice([500, 429, 302, "hang up", "say nothing"])
                self._report.figures["receiver outages"] += 1
                await asyncio.sleep(chance.uniform(0.02, 0.2))
                self._mood = 200
                await asyncio.sleep(chance.uniform(0.3, 2))
        finally:
            self._mood = 200

    def take(self, transport, head, body):
        hook, envelope = self._hooks[head.split(b" ", 2)[1]], _decode(body)
        event_id, expect = envelope.data.event_id, self._report.expect
        signed_at, signature = _SIGNATURE.search(head).groups()
        right = hmac.digest(hook.secret, b"%b.%b" % (signed_at, body), "sha256").hex().encode()
        expect(signature == right, Promise.DELIVERED, "a wrong signature on", envelope.id)
        first = hook.arrivals.get(event_id)
        if first is None:
            first = Arrivals(envelope.id, hash(body), envelope.data.serial)
            hook.arrivals[event_id] = first
        same = first.id == _DELIVERY.search(head)[1].decode() and first.body_hash == hash(body)
        expect(same, Promise.SAME_ID, "event", event_id, "came as", first.id, "then as", body)
        mood = 400 if self._picky and event_id % _ALWAYS_REFUSED == 0 else self._mood
        if mood == "hang up":
            transport.abort()
        elif mood != "say nothing":
            first.accepted += mood == 200
            transport.write(_REPLY % mood)


class _Inbound(asyncio.Protocol):
    def __init__(self, receiver):
        self._receiver = receiver
        self._unread = b""

    def connection_made(self, transport):
        self._transport = transport
        self._receiver.transports.add(transport)

    def connection_lost(self, _error):
        self._receiver.transports.discard(self._transport)

    def data_received(self, data):
        self._unread += data
        head, complete, body = self._unread.partition(b"\r\n\r\n")
        if complete and len(body) >= int(_LENGTH.search(head)[1]):
            self._unread = b""
            self._receiver.take(self._transport, head, body)

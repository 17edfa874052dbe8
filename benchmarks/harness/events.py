"""The event that every system carries, with a serial number that the receiver can find cheaply."""

import itertools

MARK = b"serial-"
DIGITS = 10
EVENT = "gate.alert"
BLANK = MARK + b"0" * DIGITS

# With its name, about 430 bytes as published.
DATA = {
    "agent_id": "billing-agent",
    "action_id": 48213,
    "bii": 0.71,
    "reason": "send_money matched known-payee: a payment to a known payee, above the amount "
    "that passes without notice, and outside the hours in which this agent usually works.",
    "policy_digest": "sha256:" + "5f2b9c0e" * 8,
    "conversation": "0b9f6c1e-4a57-4d0c-9a41-7d2e8f3b6a10",
    "trace": BLANK.decode(),
}

_serials = itertools.count(1)


class Numbered:
    """Makes copies of an encoded request in which every event has a fresh serial number."""

    def __init__(self, request: bytes) -> None:
        self.events = request.count(BLANK)
        self._template = request.replace(b"%", b"%%").replace(BLANK, MARK + b"%%0%dd" % DIGITS)

    def next(self) -> tuple[int, bytes]:
        """The serial number of the request's first event, and the request."""
        serials = tuple(itertools.islice(_serials, self.events))
        return serials[0], self._template % serials


def serial_in(body: bytes) -> int | None:
    start = body.find(MARK)
    if start < 0:
        return None
    start += len(MARK)
    return int(body[start : start + DIGITS])

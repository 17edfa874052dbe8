"""Splunk's HTTP Event Collector."""

from typing import Literal

from msgspec import Struct

from vigil.events.shapes import AnyEnvelope
from vigil.webhooks.formats.base import Format, Message

# Splunk keeps each acknowledgement until it is polled, and refuses events once it has too many.
_NO_ACKNOWLEDGEMENTS = "turn off indexer acknowledgement for this token; VIGIL does not poll it"


class SplunkEvent(Struct):
    """The format `splunk_hec`."""

    event: AnyEnvelope
    sourcetype: Literal["vigil"]
    time: float


class SplunkHec(Format):
    title = "Splunk HEC"
    body = SplunkEvent
    token_prefix = "Splunk "
    reason_keys = ("text",)

    def render(self, message: Message) -> bytes:
        seconds = message.event.created_at / 1000
        return b'{"event":%b,"sourcetype":"vigil","time":%.3f}' % (message.envelope, seconds)

    def warning(self, reply: bytes) -> str | None:
        return _NO_ACKNOWLEDGEMENTS if b'"ackId"' in reply else None

    def advice(self, status: int, reason: str) -> str | None:
        return _NO_ACKNOWLEDGEMENTS if reason == "Data channel is missing" else None

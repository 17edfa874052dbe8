"""Datadog's log intake."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct
from msgspec.json import encode

from vigil.events.shapes import AnyEnvelope
from vigil.webhooks.formats.base import Format, Message
from vigil.webhooks.formats.summary import shorten, summarize


class DatadogLog(Struct):
    """The one item of the format `datadog`."""

    ddsource: Literal["vigil"]
    ddtags: str
    message: str
    vigil: AnyEnvelope


class Datadog(Format):
    title = "Datadog"
    body = Annotated[list[DatadogLog], Meta(min_length=1, max_length=1)]
    token_header = "DD-API-KEY"
    token_prefix = ""
    reason_keys = ("errors",)

    def render(self, message: Message) -> bytes:
        tags = f"event:{message.event.name},org:{message.org}"
        line = shorten(summarize(message.event).line, 1024)
        return encode([DatadogLog("vigil", tags, line, Raw(message.envelope))])

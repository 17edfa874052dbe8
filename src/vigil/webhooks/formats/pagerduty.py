"""PagerDuty's Events API v2."""

from typing import Literal

from msgspec import Raw, Struct
from msgspec.json import encode

from vigil.events.names import AWAITING_EVENTS, ENDING_EVENTS
from vigil.times import format_time
from vigil.webhooks.formats.base import Format, Message
from vigil.webhooks.formats.summary import hold_key, is_ask, shorten, summarize


class PagerDutyEvent(Struct):
    """The format `pagerduty`."""

    routing_key: str
    event_action: Literal["trigger", "resolve"]
    dedup_key: str


class PagerDuty(Format):
    title = "PagerDuty"
    body = PagerDutyEvent
    token_header = None  # The token goes in the body, as `routing_key`.
    read_by_people = True
    opens_incidents = True
    reason_keys = ("errors", "message")

    def render(self, message: Message) -> bytes:
        event, summary = message.event, summarize(message.event)
        hold = hold_key(event) if event.name in AWAITING_EVENTS | ENDING_EVENTS else None
        # Resolving an incident that was never opened does nothing, so nobody is paged for these.
        resolves = event.name in ENDING_EVENTS or event.name == "ledger.checkpoint" or is_ask(event)
        link = message.public_url + summary.page
        fields = {
            "event_action": "resolve" if resolves else "trigger",
            "dedup_key": f"vigil/{message.org}/{hold or message.delivery_id}",
            "payload": {
                "summary": shorten(summary.line, 1024),
                "source": shorten(summary.subject or "vigil", 255),
                "severity": summary.severity,
                "timestamp": format_time(event.created_at),
                "group": message.org,
                "class": event.name,
                "custom_details": Raw(message.envelope),
            },
            "client": "VIGIL",
            "client_url": link,
            "links": [{"href": link, "text": "Open in VIGIL"}],
        }
        return encode({"routing_key": message.token, **fields} if message.token else fields)

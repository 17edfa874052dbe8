"""The bytes that each format sends."""

import msgspec

from vigil.times import format_time
from vigil.webhooks.event import Event
from vigil.webhooks.names import Format


def envelope(delivery_id: str, org: str, event: Event) -> bytes:
    # Ids, event names, slugs and times never need escaping.
    start = (
        f'{{"id":"{delivery_id}","event":"{event.name}","org":"{org}",'
        f'"created_at":"{format_time(event.created_at)}","data":'
    )
    return b"%b%b}" % (start.encode(), event.data)


def render(format: Format, delivery_id: str, org: str, event: Event) -> bytes:
    wrapped = envelope(delivery_id, org, event)
    if format == "json":
        return wrapped
    if format == "splunk_hec":
        return b'{"event":%b,"sourcetype":"vigil","time":%.3f}' % (wrapped, event.created_at / 1000)
    item = {
        "ddsource": "vigil",
        "ddtags": f"event:{event.name},org:{org}",
        "message": f"VIGIL {event.name}",
        "vigil": msgspec.Raw(wrapped),
    }
    return msgspec.json.encode([item])

"""The bytes that each format sends."""

import html
import re
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from vigil.times import format_time
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.event import Event
from vigil.webhooks.names import AWAITING_EVENTS, VERDICT_EVENTS
from vigil.webhooks.notices import describe, hold_key, shorten


def envelope(delivery_id: str, org: str, event: Event) -> bytes:
    # Ids, event names, slugs and times never need escaping.
    start = (
        f'{{"id":"{delivery_id}","event":"{event.name}","org":"{org}",'
        f'"created_at":"{format_time(event.created_at)}","data":'
    )
    return b"%b%b}" % (start.encode(), event.data)


def render(endpoint: Endpoint, delivery_id: str, event: Event, public_url: str) -> bytes:
    wrapped = envelope(delivery_id, endpoint.org, event)
    match endpoint.config.format:
        case "json":
            return wrapped
        case "splunk_hec":
            seconds = event.created_at / 1000
            return b'{"event":%b,"sourcetype":"vigil","time":%.3f}' % (wrapped, seconds)
        case "datadog":
            return encode([_datadog(endpoint.org, event, wrapped)])
        case "slack":
            return encode(_slack(endpoint.org, event, public_url))
        case "pagerduty":
            return encode(_pagerduty(endpoint, delivery_id, event, wrapped, public_url))


def _datadog(org: str, event: Event, wrapped: bytes) -> dict[str, Any]:
    return {
        "ddsource": "vigil",
        "ddtags": f"event:{event.name},org:{org}",
        "message": shorten(describe(event).line, 1024),
        "vigil": Raw(wrapped),
    }


def _slack(org: str, event: Event, public_url: str) -> dict[str, Any]:
    """Users' text goes only where Slack reads no markup."""
    notice = describe(event)
    reviewable = event.name in AWAITING_EVENTS and "/actions/" in notice.page
    label = "Review" if reviewable else "Open in VIGIL"
    link = f"*<{html.escape(public_url + notice.page, quote=False)}|{label}>*"
    facts = [f"Org {org}", *notice.facts]
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": _plain(notice.heading, 150)},
        {"type": "context", "elements": [_plain(fact, 300) for fact in facts]},
        {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
    ]
    if notice.detail.strip():
        blocks.insert(1, {"type": "section", "text": _plain(notice.detail, 3000)})
    return {
        "text": _escaped(notice.line, 300),  # the notification
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": blocks,
    }


def _plain(text: str, most: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text, most), "emoji": False}


def _escaped(text: str, most: int) -> str:
    return re.sub(r"&[a-z]*…\Z", "…", shorten(html.escape(text, quote=False), most))


def _pagerduty(
    endpoint: Endpoint, delivery_id: str, event: Event, wrapped: bytes, public_url: str
) -> dict[str, Any]:
    notice = describe(event)
    case = hold_key(event) if event.name in AWAITING_EVENTS | VERDICT_EVENTS else None
    # Resolving an incident that was never opened does nothing, so a checkpoint pages nobody.
    quiet = event.name in VERDICT_EVENTS or event.name == "ledger.checkpoint"
    return {
        **({"routing_key": endpoint.config.token} if endpoint.config.token else {}),
        "event_action": "resolve" if quiet else "trigger",
        "dedup_key": f"vigil/{endpoint.org}/{case or delivery_id}",
        "payload": {
            "summary": shorten(notice.line, 1024),
            "source": shorten(notice.subject or "vigil", 255),
            "severity": notice.severity,
            "timestamp": format_time(event.created_at),
            "group": endpoint.org,
            "class": event.name,
            "custom_details": Raw(wrapped),
        },
        "client": "VIGIL",
        "client_url": public_url + notice.page,
        "links": [{"href": public_url + notice.page, "text": "Open in VIGIL"}],
    }

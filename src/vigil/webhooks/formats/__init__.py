"""The bytes that each format sends."""

import html
import re
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from vigil.events.names import AWAITING_EVENTS, ENDING_EVENTS
from vigil.events.shapes import Event
from vigil.times import format_time
from vigil.webhooks.formats.summary import hold_key, shorten, summarize
from vigil.webhooks.subscriptions.webhook import Webhook


def envelope(delivery_id: str, org: str, event: Event) -> bytes:
    # Ids, event names, slugs and times never need escaping.
    start = (
        f'{{"id":"{delivery_id}","event":"{event.name}","org":"{org}",'
        f'"created_at":"{format_time(event.created_at)}","data":'
    )
    return b"%b%b}" % (start.encode(), event.data)


def render(webhook: Webhook, delivery_id: str, event: Event, public_url: str) -> bytes:
    wrapped = envelope(delivery_id, webhook.org, event)
    match webhook.settings.format:
        case "json":
            return wrapped
        case "splunk_hec":
            seconds = event.created_at / 1000
            return b'{"event":%b,"sourcetype":"vigil","time":%.3f}' % (wrapped, seconds)
        case "datadog":
            return encode([_datadog(webhook.org, event, wrapped)])
        case "slack":
            return encode(_slack(webhook.org, event, public_url))
        case "pagerduty":
            return encode(_pagerduty(webhook, delivery_id, event, wrapped, public_url))


def _datadog(org: str, event: Event, wrapped: bytes) -> dict[str, Any]:
    return {
        "ddsource": "vigil",
        "ddtags": f"event:{event.name},org:{org}",
        "message": shorten(summarize(event).line, 1024),
        "vigil": Raw(wrapped),
    }


def _slack(org: str, event: Event, public_url: str) -> dict[str, Any]:
    """Users' text goes only where Slack reads no markup."""
    summary = summarize(event)
    reviewable = event.name in AWAITING_EVENTS and "/actions/" in summary.page
    label = "Review" if reviewable else "Open in VIGIL"
    link = f"*<{html.escape(public_url + summary.page, quote=False)}|{label}>*"
    facts = [f"Org {org}", *summary.facts]
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": _plain(summary.heading, 150)},
        {"type": "context", "elements": [_plain(fact, 300) for fact in facts]},
        {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
    ]
    if summary.detail.strip():
        blocks.insert(1, {"type": "section", "text": _plain(summary.detail, 3000)})
    return {
        "text": _escaped(summary.line, 300),  # the notification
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
    webhook: Webhook, delivery_id: str, event: Event, wrapped: bytes, public_url: str
) -> dict[str, Any]:
    summary = summarize(event)
    case = hold_key(event) if event.name in AWAITING_EVENTS | ENDING_EVENTS else None
    # Resolving an incident that was never opened does nothing, so a checkpoint pages nobody.
    quiet = event.name in ENDING_EVENTS or event.name == "ledger.checkpoint"
    return {
        **({"routing_key": webhook.settings.token} if webhook.settings.token else {}),
        "event_action": "resolve" if quiet else "trigger",
        "dedup_key": f"vigil/{webhook.org}/{case or delivery_id}",
        "payload": {
            "summary": shorten(summary.line, 1024),
            "source": shorten(summary.subject or "vigil", 255),
            "severity": summary.severity,
            "timestamp": format_time(event.created_at),
            "group": webhook.org,
            "class": event.name,
            "custom_details": Raw(wrapped),
        },
        "client": "VIGIL",
        "client_url": public_url + summary.page,
        "links": [{"href": public_url + summary.page, "text": "Open in VIGIL"}],
    }

"""Slack's incoming webhooks."""

import html
import re
from typing import Any

from msgspec import Struct
from msgspec.json import encode

from vigil.events.names import AWAITING_EVENTS
from vigil.webhooks.formats.base import Format, Message, reply_field
from vigil.webhooks.formats.summary import shorten, summarize


class SlackMessage(Struct):
    """The format `slack`."""

    text: str
    blocks: list[dict[str, Any]]


class Slack(Format):
    title = "Slack"
    body = SlackMessage
    secret_path = True
    secret_path_hosts = ("hooks.slack.com", "hooks.slack-gov.com")
    read_by_people = True
    reason_keys = ("error",)

    def render(self, message: Message) -> bytes:
        """Users' text goes only where Slack reads no markup."""
        summary = summarize(message.event)
        reviewable = message.event.name in AWAITING_EVENTS and "/actions/" in summary.page
        label = "Review" if reviewable else "Open in VIGIL"
        link = f"*<{html.escape(message.public_url + summary.page, quote=False)}|{label}>*"
        facts = [f"Org {message.org}", *summary.facts]
        blocks: list[dict[str, Any]] = [
            {"type": "header", "text": _plain(summary.heading, 150)},
            {"type": "context", "elements": [_plain(fact, 300) for fact in facts]},
            {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
        ]
        if summary.detail.strip():
            blocks.insert(1, {"type": "section", "text": _plain(summary.detail, 3000)})
        literal = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        # Slack shows `text` in the notification, and `blocks` in the channel.
        return encode({"text": _escaped(summary.line, 300), **literal, "blocks": blocks})

    def refuses(self, reply: bytes) -> bool:
        """Slack's Web API answers 200 whatever happened, and reports a failure in the body."""
        return reply_field(reply, "ok") is False

    def reason(self, reply: bytes) -> str:
        return reply.decode() if re.fullmatch(rb"[a-z_]{1,64}", reply) else super().reason(reply)

    def advice(self, status: int, reason: str) -> str | None:
        remedy = "Slack did not post it; give an incoming webhook's URL in `url`"
        return remedy if status < 300 else None


def _plain(text: str, most: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text, most), "emoji": False}


def _escaped(text: str, most: int) -> str:
    return re.sub(r"&[a-z]*…\Z", "…", shorten(html.escape(text, quote=False), most))

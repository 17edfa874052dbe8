"""Puts an event into words, for the formats that people read. Every field is plain text."""

import hashlib
from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

import msgspec
from msgspec import Raw, Struct

from vigil.events.shapes import Event
from vigil.visible import visible

_LONGEST_TEXT = 3000
_TITLES = {
    "gate.hold": ("Held for review", "warning"),
    "gate.alert": ("Allowed, with an alert", "warning"),
    "gate.collapse": ("Agent collapsed", "critical"),
    "review.released": ("Released", "info"),
    "review.rejected": ("Rejected", "info"),
    "review.escalated": ("Escalated, needs another reviewer", "error"),
}
_BY_STATUS = {"deny": ("Denied", "error"), "ask": ("Left to the person at the keyboard", "info")}
_FACTS = {"reviewer": "Reviewer", "action_id": "Action", "bii": "BII", "source": "Published by"}

_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_text = msgspec.json.Decoder(str).decode


class Summary(Struct):
    title: str
    severity: str = "info"
    subject: str = ""  # This is the agent, the webhook or the policy.
    detail: str = ""
    facts: list[str] = []
    page: str = "/console"

    @property
    def heading(self) -> str:
        return f"{self.title}: {self.subject}" if self.subject else self.title

    @property
    def line(self) -> str:
        text = f"{self.heading} – {self.detail}" if self.detail else self.heading  # noqa: RUF001
        return text.replace("\n", " ")


def summarize(event: Event) -> Summary:
    fields = _decode_fields(event.data)
    text = partial(_text, fields)
    if event.name == "ping":
        return Summary("Test message", detail="This webhook works.")
    if event.name == "ledger.checkpoint":
        return Summary("Ledger checkpoint", detail=text("checkpoint"))
    if event.name == "policy.changed":
        return _policy_summary(text)
    if event.name == "webhook.failing":
        return Summary(
            "Webhook failing",
            "error",
            text("receiver"),
            text("last_error"),
            [f"Since {text('failing_since')}", f"{text('pending')} waiting"],
            f"/console/webhooks/{text('webhook_id')}",
        )
    title, severity = _BY_STATUS.get(text("gate_status")) or _TITLES[event.name]
    facts = [f"{label} {value}" for name, label in _FACTS.items() if (value := text(name))]
    summary = Summary(title, severity, text("agent_id"), text("reason"), facts)
    if "source" not in fields:
        summary.page = f"/console/actions/{text('action_id')}"
    return summary


def _policy_summary(text: Callable[[str], str]) -> Summary:
    name, digest, previous = text("name"), text("policy_digest"), text("previous_digest")
    page = f"/console/policy?{urlencode({'name': name, 'digest': digest or previous})}"
    facts = [f"Now {digest}"] if digest else []
    if previous:
        facts.append(f"Was {previous}")
    if not digest:
        return Summary("Policy deleted", "warning", name, f"Deleted by {text('by')}.", facts, page)
    effect = (
        "It is in shadow, and changes no answer" if text("mode") == "shadow" else "It is enforced"
    )
    detail = f"Pushed by {text('by')}. {effect}."
    return Summary("Policy changed", "info", name, detail, facts, page)


def is_ask(event: Event) -> bool:
    return _text(_decode_fields(event.data), "gate_status") == "ask"


def own_hold_key(action_id: int | str) -> str:
    return f"action/{action_id}"


def hold_key(event: Event) -> str | None:
    """Returns a key that all the events of one hold share."""
    fields = _decode_fields(event.data)
    action = _text(fields, "action_id")
    if "source" not in fields:
        return own_hold_key(action)
    if not action:
        return None
    # This is another gate's action id, which must not open or end one of VIGIL's own holds.
    identity = msgspec.json.encode([_text(fields, "agent_id"), action])
    return f"published/{hashlib.sha256(identity).hexdigest()}"


def _text(fields: dict[str, Raw], name: str) -> str:
    raw = bytes(fields.get(name, b"null"))
    if not raw.startswith(b'"'):
        return "" if raw == b"null" else raw[:_LONGEST_TEXT].decode(errors="replace")
    return visible(_decode_text(raw)[: _LONGEST_TEXT + 1].replace("\r\n", "\n"), keep="\n")


def shorten(text: str, most: int) -> str:
    """Cuts to `most` bytes, which also suits receivers that count characters or UTF-16 units."""
    data = text.encode()
    return text if len(data) <= most else data[: most - 3].decode(errors="ignore") + "…"

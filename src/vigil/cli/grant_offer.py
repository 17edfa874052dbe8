"""Puts an action's `grant_offer` into lines that a reviewer reads before giving it."""

from typing import Any

from vigil.cli.output import json_text
from vigil.visible import visible


def offer_lines(offer: dict[str, Any], duration: str) -> list[str]:
    """What comes from the agent is quoted, so that it cannot pass for a line or a label."""
    conversation = offer["conversation_id"]
    named = "only calls that name none" if conversation is None else json_text(conversation)
    facts = [("Allows", _kind(covered)) for covered in offer["covers"]]
    facts += [("Agent", json_text(offer["agent_id"])), ("Conversation", named), ("For", duration)]
    return [visible(f"{label:<14}{value}") for label, value in facts]


def _kind(covered: dict[str, Any]) -> str:
    rule = "the policy's default" if covered["rule"] is None else f"the rule {covered['rule']}"
    return f"{json_text(covered['text'])}, under {rule}"

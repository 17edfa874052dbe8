"""Reads a tool call, and says where it comes from."""

import json
import os
from typing import Any

from vigil.errors import Invalid

# A pasted document must not push every call of its conversation past the server's limit.
LONGEST_PROMPT = 16_000
# Rules find here the answers to a tool's own questions, under the name that MCP gives them.
ANSWERS = "inputResponses"


def parse_object(text: str | bytes, what: str, **hooks: Any) -> dict[str, Any]:
    """Parse a JSON object. A repeated key is refused: the tool might read the other value."""
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats, **hooks)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{what}: not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise Invalid(f"{what}: not a JSON object")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("a key is repeated")
    return value


def with_further_input(arguments: dict[str, Any], further: dict[str, Any]) -> dict[str, Any]:
    """One object for the gate to judge, in which neither part hides the other."""
    if both := sorted(arguments.keys() & further.keys()):
        raise Invalid(f"{both[0]} is both an argument and a field of the call")
    return {**arguments, **further}


def call_context(
    *, cwd: str | None = None, prompt: str | None = None, conversation_id: object = None
) -> dict[str, str]:
    """A hold covers one exact context, so nothing here may differ between attempts at a call."""
    context = {"cwd": cwd or os.getcwd()}
    if prompt:
        cut = "…" if len(prompt) > LONGEST_PROMPT else ""
        context["prompt"] = prompt[:LONGEST_PROMPT].encode(errors="replace").decode() + cut
    if conversation_id is not None:
        context["conversation_id"] = str(conversation_id)
    return context

"""Claude Code's `PreToolUse` hook: judges the call that standard input describes."""

import sys

from vigil.adapters.keys import refuse_operator_key, require_one_agents_key
from vigil.client import Gate
from vigil.client.calls import call_context, parse_object
from vigil.client.errors import ApiError
from vigil.client.question import LARGEST_BODY
from vigil.errors import Invalid, TooLarge

_LARGEST_INPUT = 6 * LARGEST_BODY  # an escape takes up to six bytes for one


def judge_input(timeout: float) -> None:
    """Return only if the call may run."""
    refuse_operator_key()
    gate = Gate(timeout=timeout)
    if sys.stdin.isatty():
        raise Invalid("Claude Code runs this command for you; see `vigil hook --help`")
    text = sys.stdin.buffer.read(_LARGEST_INPUT + 1)
    if len(text) > _LARGEST_INPUT:
        raise TooLarge("the hook's input is far over the 2 MiB that the gate takes; split it up")
    match event := parse_object(text, "the hook's input"):
        case {"hook_event_name": "PreToolUse", "tool_name": str(tool), "tool_input": dict(args)}:
            context = call_context(cwd=event.get("cwd"), conversation_id=event.get("session_id"))
        case _:
            raise Invalid(
                'the hook\'s input needs hook_event_name "PreToolUse", a tool_name, '
                "and a JSON object as tool_input"
            )
    try:
        decision = gate.check(tool, args, context)
    except ApiError as error:
        # The server refuses the wrong kinds of key by itself, so only a failure pays for this.
        if error.status in (403, 422):
            require_one_agents_key(gate.api)
        raise
    decision.enforce()

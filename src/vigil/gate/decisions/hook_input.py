"""The body of `POST /hooks/claude-code`. A worker process may read it, so this imports little."""

from typing import Any, Literal

from msgspec import Struct

from vigil.adapters.hook.mapping import HookCall, read_call
from vigil.jsontext import encode, parse


class HookInput(Struct):
    """What Claude Code sends to a `PreToolUse` hook. Other fields are ignored."""

    hook_event_name: Literal["PreToolUse"]
    tool_name: str
    tool_input: dict[str, Any]
    session_id: str | None = None
    cwd: str | None = None
    transcript_path: str | None = None
    permission_mode: str | None = None


def read_hook_input(body: bytes) -> tuple[HookCall, bytes]:
    """The arguments come back apart and as JSON text, which takes far less memory in a wait."""
    call = read_call(parse(body))
    return call._replace(args={}), encode(call.args)

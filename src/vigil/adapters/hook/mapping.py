"""Turns a hook's input into a call for the gate, and the gate's decision into the hook's reply.

The command and the server's route both use this, so it does no I/O and imports nothing slow.
"""

from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from vigil.client.decision import Decision
from vigil.errors import Invalid
from vigil.visible import visible

CLAUDE_CODE, CODEX = PROGRAMS = ("claude-code", "codex")
# Claude Code says in this variable how it was started. The HTTP hook copies it into the header.
ENTRYPOINT_VARIABLE, ENTRYPOINT_HEADER = "CLAUDE_CODE_ENTRYPOINT", "Claude-Code-Entrypoint"

# To these tools, `description` is only a caption, and the model words it anew at each attempt.
_CAPTIONED = ("Agent", "Bash", "Monitor", "PowerShell")
_LONGEST_PLACE = 4096


class HookCall(NamedTuple):
    tool: str
    args: dict[str, Any]
    cwd: str | None
    conversation_id: str | None
    home: str | None
    may_prompt: bool


class HookDecision(TypedDict):
    hookEventName: Literal["PreToolUse"]
    permissionDecision: Literal["allow", "ask", "deny"]
    permissionDecisionReason: str


class HookReply(TypedDict):
    """An empty reply leaves the call to the program's own permission rules."""

    hookSpecificOutput: NotRequired[HookDecision]


def read_call(event: object) -> HookCall:
    match event:
        case {"hook_event_name": "PreToolUse", "tool_name": str(tool), "tool_input": dict(args)}:
            assert isinstance(event, dict)
        case _:
            raise Invalid(
                'the hook\'s input needs hook_event_name "PreToolUse", a tool_name, '
                "and a JSON object as tool_input"
            )
    if tool in _CAPTIONED:
        args = {name: value for name, value in args.items() if name != "description"}
    home, found, _ = (_text(event, "transcript_path") or "").partition("/.claude/projects/")
    return HookCall(
        tool,
        args,
        cwd=_text(event, "cwd"),
        conversation_id=_text(event, "session_id"),
        home=home if found else None,
        may_prompt=event.get("permission_mode") != "dontAsk",
    )


def context_of(call: HookCall, project_dir: str | None) -> dict[str, str]:
    """A hold covers one exact context, so nothing here may differ between attempts at a call."""
    context = {
        "cwd": call.cwd,
        "project_dir": project_dir or call.cwd,
        "home": call.home,
        "conversation_id": call.conversation_id,
    }
    return {name: value for name, value in context.items() if value}


def can_ask(program: str, call: HookCall, entrypoint: str) -> bool:
    """Codex runs a tool after `ask`. Under `claude -p` and the Agent SDK, nobody sees a prompt."""
    return program == CLAUDE_CODE and call.may_prompt and not entrypoint.startswith("sdk")


def reply_to(decision: Decision, server_url: str, *, asking: bool) -> HookReply:
    """`asking` is what the call said as `can_ask`."""
    if decision.allowed:
        # A person has said yes already, so the program should not ask again.
        return _reply("allow", decision.message) if decision.review == "released" else {}
    if decision.gate_status == "ask" and asking:
        return _reply("ask", f"VIGIL asks you (action {decision.action_id}): {decision.reason}")
    if decision.waiting:
        page = f"{server_url}/console/actions/{decision.action_id}"
        return denial(f"{decision.message} Tell the user that a person decides it at {page}")
    return denial(decision.message)


def denial(message: str) -> HookReply:
    return _reply("deny", message)


def _reply(decision: Literal["allow", "ask", "deny"], message: str) -> HookReply:
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": visible(message),
        }
    }


def _text(event: dict[str, Any], name: str) -> str | None:
    value = event.get(name)
    if value is None or (isinstance(value, str) and len(value) <= _LONGEST_PLACE):
        return value
    raise Invalid(f"the hook's input: {name} must be text of at most {_LONGEST_PLACE:,} characters")

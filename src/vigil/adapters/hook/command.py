"""The command hook: judges the call that standard input describes."""

import json
import os
import sys

from vigil.adapters.hook import mapping
from vigil.adapters.keys import refuse_operator_key, require_one_agents_key
from vigil.client import Blocked, Gate
from vigil.client.calls import parse_object
from vigil.client.errors import ApiError
from vigil.client.question import LARGEST_BODY
from vigil.errors import Invalid, TooLarge

_LARGEST_INPUT = 6 * LARGEST_BODY  # An escape takes up to six bytes for one.


def judge_input(program: str, timeout: float) -> str:
    """Returns what to print for the program, or raises if the call must not run."""
    if program not in mapping.PROGRAMS:
        raise Invalid(f"--for: use {' or '.join(mapping.PROGRAMS)}")
    refuse_operator_key()
    gate = Gate(timeout=timeout)
    call = mapping.read_call(_read_input())
    call = call._replace(cwd=call.cwd or os.getcwd(), home=os.environ.get("HOME") or call.home)
    # The model can move `cwd`. Codex starts its hooks in the project, and Claude Code names it.
    project_dir = os.getcwd() if program == mapping.CODEX else os.environ.get("CLAUDE_PROJECT_DIR")
    context = mapping.context_of(call, project_dir)
    asking = mapping.can_ask(program, call, os.environ.get(mapping.ENTRYPOINT_VARIABLE, ""))
    try:
        decision = gate.check(call.tool, call.args, context, can_ask=asking)
    except ApiError as error:
        # The server refuses the wrong kinds of key by itself, so only a failure pays for this.
        if error.status in (403, 422):
            require_one_agents_key(gate.api)
        raise
    reply = mapping.reply_to(decision, gate.api.url, asking=asking)
    output = reply.get("hookSpecificOutput")
    if output and output["permissionDecision"] == "deny":
        raise Blocked(output["permissionDecisionReason"], decision)
    # A hook cannot spare the user Codex's own prompt, so Codex is told nothing.
    return json.dumps(reply) if output and program == mapping.CLAUDE_CODE else ""


def _read_input() -> object:
    if sys.stdin.isatty():
        raise Invalid("your coding agent runs this command for you; see `vigil hook --help`")
    text = sys.stdin.buffer.read(_LARGEST_INPUT + 1)
    if len(text) > _LARGEST_INPUT:
        raise TooLarge("the hook's input is far over the 2 MiB that the gate takes; split it up")
    return parse_object(text, "the hook's input")

"""The body of `POST /actions`, from bytes to a call that can be judged."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from vigil.errors import Forbidden, Invalid
from vigil.fields import Name
from vigil.gate.policy import CallText, arguments_text
from vigil.gate.records.approvals.panel import requester_of
from vigil.gate.records.objections import Conversation, conversation_of
from vigil.jsontext import parse, shape
from vigil.orgs.keys import ANY_AGENT


class NewAction(Struct, forbid_unknown_fields=True):
    tool: Name
    args: dict[str, Any]
    context: dict[str, Any] | None = None
    agent_id: Name | None = None
    wait: Annotated[float, Meta(ge=0, le=60)] = 0
    can_ask: bool = False  # The caller can put the question to the person at the keyboard.


class Request(Struct, gc=False):
    call: CallText
    conversation: Conversation | None
    wait: float
    can_ask: bool
    requester: str | None


def read_action(body: bytes, bound_agent: str | None) -> Request:
    """`bound_agent` is the agent of the request's key."""
    action = shape(parse(body or b"{}"), NewAction)
    context = action.context or {}
    arguments = arguments_text(action.args, context)
    call = CallText(_agent_id(action, bound_agent), action.tool, arguments)
    return Request(
        call, conversation_of(context), action.wait, action.can_ask, requester_of(context)
    )


def _agent_id(action: NewAction, bound_agent: str | None) -> str:
    if bound_agent is None or bound_agent == ANY_AGENT:
        if action.agent_id in (None, ANY_AGENT):
            raise Invalid('agent_id: this key is bound to "*", so each call must name its agent')
        return str(action.agent_id)
    if action.agent_id not in (None, bound_agent):
        raise Forbidden(f"agent_id: this key acts only for {bound_agent!r}")
    return bound_agent

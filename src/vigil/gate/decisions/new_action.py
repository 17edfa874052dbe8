"""The body of `POST /actions`, from bytes to a call that can be judged."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from vigil.errors import Forbidden, Invalid
from vigil.fields import Name
from vigil.gate.policy import CallText, arguments_text
from vigil.jsontext import parse, shape
from vigil.orgs.keys import ANY_AGENT


class NewAction(Struct, forbid_unknown_fields=True):
    tool: Name
    args: dict[str, Any]
    context: dict[str, Any] | None = None
    agent_id: Name | None = None
    wait: Annotated[float, Meta(ge=0, le=60)] = 0


def read_action(body: bytes, bound_agent: str | None) -> tuple[CallText, float]:
    """The call, and how long it may wait for a review. `bound_agent` is its key's agent."""
    action = shape(parse(body or b"{}"), NewAction)
    arguments = arguments_text(action.args, action.context or {})
    return CallText(_agent_id(action, bound_agent), action.tool, arguments), action.wait


def _agent_id(action: NewAction, bound_agent: str | None) -> str:
    if bound_agent is None or bound_agent == ANY_AGENT:
        if action.agent_id in (None, ANY_AGENT):
            raise Invalid('agent_id: this key is bound to "*", so each call must name its agent')
        return str(action.agent_id)
    if action.agent_id not in (None, bound_agent):
        raise Forbidden(f"agent_id: this key acts only for {bound_agent!r}")
    return bound_agent

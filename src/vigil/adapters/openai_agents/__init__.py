"""Puts the tools of OpenAI's Agents SDK behind the gate."""

from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from agents import Agent, Handoff, ToolInputGuardrail
from agents.sandbox import SandboxAgent

from vigil.adapters.openai_agents.prompt import has_rewriting_handoff
from vigil.adapters.openai_agents.tools import Judge, can_judge, is_settled, left_unjudged
from vigil.adapters.unjudged import refuse_unjudged
from vigil.client import AsyncGate
from vigil.client.question import DEFAULT_TIMEOUT

A = TypeVar("A", bound=Agent[Any])


def guard_agent(
    agent: A,
    url: str | None = None,
    key: str | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    agent_id: str | None = None,
    unjudged: Collection[str] = (),
) -> A:
    """Guard, in place, every tool of `agent` and of the agents that it can reach, and return it.

    Takes `Gate`'s arguments. A tool that cannot be judged is refused unless `unjudged` names it.
    """
    gate = AsyncGate(url, key, timeout=timeout, agent_id=agent_id)
    team = _reachable_from(agent)
    beyond = [name for each in team for name in _beyond_the_gate(each) if name not in unjudged]
    refuse_unjudged(beyond, f"guard_agent(agent, unjudged={beyond})")
    # A resumed run no longer shows which handoffs have rewritten its input.
    input_may_be_rewritten = any(map(has_rewriting_handoff, team))
    for member in team:
        judge = Judge(gate, finds_prompt=member is agent or not input_may_be_rewritten)
        member.tools = [
            left_unjudged(tool) if tool.name in unjudged else judge.guard(tool)
            for tool in member.tools
        ]
        for server in member.mcp_servers:
            server.tool_input_guardrails = judge.added_to(server.tool_input_guardrails)
    return agent


def vigil_guardrail(
    url: str | None = None,
    key: str | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    agent_id: str | None = None,
) -> ToolInputGuardrail[Any]:
    """Takes `Gate`'s arguments. It guards one function tool or MCP server; see `guard_agent`."""
    return Judge(AsyncGate(url, key, timeout=timeout, agent_id=agent_id)).guardrail()


def _reachable_from(first: Agent[Any]) -> list[Agent[Any]]:
    team = [first]
    for member in team:
        as_tools = [getattr(tool, "_agent_instance", None) for tool in member.tools]
        for other in [*as_tools, *map(_target, member.handoffs)]:
            if other is not None and not any(other is known for known in team):
                team.append(other)
    return team


def _target(handoff: Agent[Any] | Handoff[Any, Any]) -> Any:
    """None for a `Handoff` that was built by hand, since it picks its agent only when it runs."""
    if isinstance(handoff, Handoff):
        return handoff._agent_ref() if handoff._agent_ref else None
    return handoff


def _beyond_the_gate(agent: Agent[Any]) -> Iterator[str]:
    if isinstance(agent, SandboxAgent):  # its shell and its editor are added anew in each run
        yield agent.name
    yield from (tool.name for tool in agent.tools if not (can_judge(tool) or is_settled(tool)))
    for handoff in agent.handoffs:
        if isinstance(handoff, Handoff) and _target(handoff) is None:
            yield handoff.tool_name

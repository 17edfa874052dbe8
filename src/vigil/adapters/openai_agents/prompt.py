"""Finds a person's words in a run of the Agents SDK, and gives up when they may be a model's."""

from typing import Any

from agents import AgentBase, RunConfig, RunContextWrapper, Span, get_current_span
from agents.extensions.handoff_filters import remove_all_tools

_KEEP_USER_MESSAGES = (None, remove_all_tools)


def find_prompt(run: RunContextWrapper[Any], config: RunConfig | None) -> str | None:
    """The user message that the run's input ends with."""
    try:
        if config is None or _is_inside_another_run() or _input_may_be_rewritten(config):
            return None
    except (ImportError, AttributeError):  # both read internals, which a later SDK may move
        return None
    items: list[Any] = run.turn_input
    for item in reversed(items):
        match item:
            case {"role": "system" | "developer"}:
                continue
            case {"role": "user", "content": str(text)}:
                return text
            case {"role": "user", "content": list(parts)}:
                return "\n".join(part["text"] for part in parts if part["type"] == "input_text")
        break
    return None


def has_rewriting_handoff(agent: AgentBase[Any]) -> bool:
    filters = (getattr(each, "input_filter", None) for each in getattr(agent, "handoffs", ()))
    return any(each not in _KEEP_USER_MESSAGES for each in filters)


def _is_inside_another_run() -> bool:
    # Spans nest even when tracing is off, and each run has one open for its current agent.
    span: Any = get_current_span()
    agents = 0
    while isinstance(span, Span):
        agents += span.span_data.type == "agent"
        span = span._prev_span_token.old_value  # type: ignore[attr-defined]
    return agents != 1


def _input_may_be_rewritten(config: RunConfig) -> bool:
    from agents.run_internal.agent_tool_configuration import _current_run

    run = _current_run.get()
    if (
        run is None
        or config.session_input_callback
        or config.handoff_history_mapper
        or config.handoff_input_filter not in _KEEP_USER_MESSAGES
    ):
        return True
    took_part = [each.agent for each in run.resolutions.values()]
    return len(took_part) > 1 and any(map(has_rewriting_handoff, took_part))

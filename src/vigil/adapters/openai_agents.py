"""A guardrail that puts an OpenAI Agents function tool behind the gate."""

from collections.abc import Sequence
from typing import Any

from agents import ToolGuardrailFunctionOutput, ToolInputGuardrail, ToolInputGuardrailData

from vigil.client import AsyncGate, Blocked
from vigil.client.calls import call_context, parse_object
from vigil.client.question import DEFAULT_TIMEOUT


def vigil_guardrail(
    url: str | None = None,
    key: str | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    agent_id: str | None = None,
) -> ToolInputGuardrail[Any]:
    """Takes `Gate`'s arguments. Give it to each tool or MCP server as `tool_input_guardrails`."""
    gate = AsyncGate(url, key, timeout=timeout, agent_id=agent_id)

    async def judge(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        call = data.context
        try:
            with Blocked.on_failure():
                # The SDK, too, reads an empty string as no arguments.
                args = parse_object(call.tool_arguments or "{}", "the tool's arguments")
                context = call_context(
                    prompt=_last_prompt(call.turn_input),
                    conversation_id=call.run_config.group_id if call.run_config else None,
                )
                decision = await gate.require(call.qualified_tool_name, args, context)
        except Blocked as blocked:
            return ToolGuardrailFunctionOutput.reject_content(str(blocked), blocked.decision)
        return ToolGuardrailFunctionOutput.allow(decision)

    return ToolInputGuardrail(judge, name="vigil")


def _last_prompt(items: Sequence[object]) -> str | None:
    for item in reversed(items):
        match item:
            case {"role": "user", "content": str(text)}:
                return text
            case {"role": "user", "content": list(parts)}:
                return "\n".join(part["text"] for part in parts if part["type"] == "input_text")
    return None

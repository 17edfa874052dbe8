"""Middleware that puts a LangChain agent's tool calls behind the gate."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.types import Command

from vigil.client import AsyncGate, Blocked, Gate
from vigil.client.calls import call_context
from vigil.client.guarded import Action, deep_copy
from vigil.client.question import DEFAULT_TIMEOUT

Result = ToolMessage | Command[Any]


class VigilMiddleware(AgentMiddleware[Any, Any, Any]):
    """Takes `Gate`'s arguments. List it last: later middleware could change a judged call."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        agent_id: str | None = None,
    ) -> None:
        super().__init__()
        self._gate = Gate(url, key, timeout=timeout, agent_id=agent_id)
        self._async_gate = AsyncGate(url, key, timeout=timeout, agent_id=agent_id)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        try:
            request, action = _freeze(request)
            self._gate.require(*action)
        except Blocked as blocked:
            return _refusal(request, blocked)
        return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        try:
            request, action = _freeze(request)
            await self._async_gate.require(*action)
        except Blocked as blocked:
            return _refusal(request, blocked)
        return await handler(request)


def _freeze(request: ToolCallRequest) -> tuple[ToolCallRequest, Action]:
    with Blocked.on_failure():
        # The call is part of the graph's state, which other tools can reach during a wait.
        call = deep_copy(request.tool_call)
        messages = reversed(request.state["messages"])
        prompt = next((each.text for each in messages if isinstance(each, HumanMessage)), None)
        thread_id = request.runtime.config.get("configurable", {}).get("thread_id")
        context = call_context(prompt=prompt, conversation_id=thread_id)
        return request.override(tool_call=call), (call["name"], call["args"], context)


def _refusal(request: ToolCallRequest, blocked: Blocked) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(blocked), tool_call_id=call["id"], name=call["name"], status="error")

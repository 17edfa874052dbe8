"""Middleware that puts a LangChain agent's tool calls behind the gate."""

from collections.abc import Awaitable, Callable, Collection
from copy import deepcopy
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ToolCallRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.managed.is_last_step import RemainingStepsManager
from langgraph.types import Command

from vigil.adapters.unjudged import refuse_unjudged
from vigil.client import AsyncGate, Blocked, Gate
from vigil.client.calls import ANSWERS, call_context, with_further_input
from vigil.client.guarded import Action
from vigil.client.prompts import current_prompt, inside_tool
from vigil.client.question import DEFAULT_TIMEOUT

Result = ToolMessage | Command[Any]


class _State(AgentState[Any]):
    vigil_prompt: NotRequired[Annotated[str | None, PrivateStateAttr]]
    vigil_steps_left: NotRequired[Annotated[int, PrivateStateAttr, RemainingStepsManager]]


class VigilMiddleware(AgentMiddleware[Any, Any, Any]):
    """Takes `Gate`'s arguments. List it last: later middleware could change a judged call.

    A tool that the model's provider runs is refused, unless `unjudged` names it.
    """

    state_schema = _State

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        agent_id: str | None = None,
        unjudged: Collection[str] = (),
    ) -> None:
        super().__init__()
        self._unjudged = unjudged
        self._gate = Gate(url, key, timeout=timeout, agent_id=agent_id)
        self._async_gate = AsyncGate(url, key, timeout=timeout, agent_id=agent_id)

    def before_agent(self, state: _State, runtime: object) -> dict[str, Any]:
        """Note the prompt now: later, middleware and tools add human messages of their own."""
        return {"vigil_prompt": _find_prompt(state)}

    async def abefore_agent(self, state: _State, runtime: object) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        # LangChain shows middleware its agent's tools no sooner than this.
        names = [_name_of(tool) for tool in request.tools if isinstance(tool, dict)]
        # A search for tools only leads to other tools.
        names = [name for name in names if name not in self._unjudged and "tool_search" not in name]
        refuse_unjudged(names, f"VigilMiddleware(unjudged={names})")
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[..., Any]
    ) -> Any:
        return await self.wrap_model_call(request, handler)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        try:
            request, action = _freeze(request)
            self._gate.require(*action)
        except Blocked as blocked:
            return _refusal(request, blocked)
        with inside_tool():
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        try:
            request, action = _freeze(request)
            await self._async_gate.require(*action)
        except Blocked as blocked:
            return _refusal(request, blocked)
        with inside_tool():
            return await handler(request)


def _find_prompt(state: _State) -> str | None:
    """The human message that the caller's input ends with, unless it may be a model's work."""
    config = get_config()
    # Taking the input is one step. After any other, an earlier `before_agent` may have changed it.
    is_first_step = state["vigil_steps_left"] == config["recursion_limit"] - 1
    if _is_inside_another_graph(config) or not is_first_step:
        return None
    last = next((m for m in reversed(state["messages"]) if not isinstance(m, SystemMessage)), None)
    # LangChain marks what it writes itself, such as a summary, with `lc_source`.
    if isinstance(last, HumanMessage) and "lc_source" not in last.additional_kwargs:
        return str(last.text)
    return None


def _is_inside_another_graph(config: RunnableConfig) -> bool:
    # A graph that is given a thread of its own keeps only its caller's metadata. A calling tool
    # leaves its namespace there, and a calling node's step comes before the agent's own label.
    metadata = config.get("metadata", {})
    first = next((name for name in metadata if name in ("ls_integration", "langgraph_step")), None)
    return (
        "|" in config["configurable"]["checkpoint_ns"]
        or bool(metadata.get("checkpoint_ns"))
        or first != "ls_integration"
    )


def _name_of(tool: dict[str, Any]) -> str:
    """Each provider describes its built-in tools in its own way."""
    return str(tool.get("name") or tool.get("type") or next(iter(tool), ""))


def _freeze(request: ToolCallRequest) -> tuple[ToolCallRequest, Action]:
    with Blocked.on_failure():
        # The call is part of the graph's state, which other tools can reach during a wait.
        call = deepcopy(request.tool_call)
        prompt = current_prompt(lambda: request.state.get("vigil_prompt"))
        settings = request.runtime.config["configurable"]
        context = call_context(prompt=prompt, conversation_id=settings.get("thread_id"))
        args = with_further_input(call["args"], _resumed_with(settings))
        return request.override(tool_call=call), (call["name"], args, context)


def _resumed_with(settings: dict[str, Any]) -> dict[str, Any]:
    """The answers that the tool's `interrupt()` calls will return. MCP tools ask in this way."""
    task = settings["__pregel_scratchpad"]
    answers = [*task.resume]
    if (newest := task.get_null_resume(False)) is not None:
        answers.append(newest)
    return {ANSWERS: answers} if answers else {}


def _refusal(request: ToolCallRequest, blocked: Blocked) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(blocked), tool_call_id=call["id"], name=call["name"], status="error")

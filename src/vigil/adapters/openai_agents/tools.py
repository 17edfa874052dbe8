"""Asks the gate before each kind of tool that the Agents SDK runs in this process."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import asdict, dataclass
from inspect import isawaitable
from typing import Any

from agents import (
    AgentBase,
    ApplyPatchOperation,
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
    LocalShellCommandRequest,
    LocalShellTool,
    ProgrammaticToolCallingTool,
    RunContextWrapper,
    ShellCommandRequest,
    ShellTool,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolSearchTool,
)
from agents.tool_context import ToolContext

from vigil.adapters.openai_agents.prompt import find_prompt
from vigil.adapters.unjudged import refuse_unjudged
from vigil.client import AsyncGate, Blocked, Decision
from vigil.client.calls import call_context, parse_object
from vigil.client.prompts import current_prompt, enter_tool, inside_tool

Guardrails = list[ToolInputGuardrail[Any]]

_NAME = "vigil"
_SETTLED = "_vigil_settled"


def can_judge(tool: Tool) -> bool:
    if isinstance(tool, ShellTool):
        return tool.executor is not None  # a hosted shell has none
    return isinstance(tool, FunctionTool | LocalShellTool | ApplyPatchTool | CustomTool)


def left_unjudged(original: Tool) -> Tool:
    """A marked copy, since the consent does not cover other agents that use the original."""
    tool = copy(original)
    setattr(tool, _SETTLED, True)
    return tool


def is_settled(tool: Tool) -> bool:
    only_leads_to_other_tools = isinstance(tool, ToolSearchTool | ProgrammaticToolCallingTool)
    return only_leads_to_other_tools or hasattr(tool, _SETTLED)


@dataclass(frozen=True)
class Judge:
    gate: AsyncGate
    finds_prompt: bool = True

    def guard(self, original: Tool) -> Tool:
        """A copy that asks the gate first. Other agents may be using the original."""
        if isinstance(original, FunctionTool):
            function = copy(original)
            function.tool_input_guardrails = self.added_to(original.tool_input_guardrails)
            return function
        if isinstance(getattr(original, _SETTLED, None), Judge) or not can_judge(original):
            return original
        match tool := copy(original):
            case ShellTool():
                tool.executor = self._shell(tool.name, tool.executor)
            case LocalShellTool():
                tool.executor = self._local_shell(tool.name, tool.executor)
            case CustomTool():
                tool.on_invoke_tool = self._custom(tool.name, tool.on_invoke_tool)
            case ApplyPatchTool():
                tool.editor = _Editor(self, tool.name, tool.editor)
        setattr(tool, _SETTLED, self)
        return tool

    def added_to(self, guardrails: Guardrails | None) -> Guardrails:
        """A second guardrail of VIGIL's would make each call need two releases."""
        if guardrails and any(each.name == _NAME for each in guardrails):
            return guardrails
        return [*(guardrails or ()), self.guardrail()]

    def guardrail(self) -> ToolInputGuardrail[Any]:
        async def judge(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
            _refuse_unguarded_neighbours(data.agent)
            call = data.context
            try:
                with Blocked.on_failure():
                    # The SDK, too, reads an empty string as no arguments.
                    args = parse_object(call.tool_arguments or "{}", "the tool's arguments")
                decision = await self._require(call, call.qualified_tool_name, args)
            except Blocked as blocked:
                return ToolGuardrailFunctionOutput.reject_content(str(blocked), blocked.decision)
            enter_tool()
            return ToolGuardrailFunctionOutput.allow(decision)

        return ToolInputGuardrail(judge, name=_NAME)

    async def run(
        self,
        run: RunContextWrapper[Any],
        tool: str,
        args: Mapping[str, Any],
        work: Callable[[], Any],
    ) -> Any:
        """Return what `work` returns, or raise `Blocked` without calling it."""
        given = {name: value for name, value in args.items() if value is not None}
        await self._require(run, tool, given)
        with inside_tool():
            result = work()
            return await result if isawaitable(result) else result

    async def _require(
        self, run: RunContextWrapper[Any], tool: str, args: Mapping[str, Any]
    ) -> Decision:
        with Blocked.on_failure():
            config = run.run_config if isinstance(run, ToolContext) else None
            prompt = current_prompt(lambda: find_prompt(run, config) if self.finds_prompt else None)
            context = call_context(prompt=prompt, conversation_id=config and config.group_id)
            return await self.gate.require(tool, args, context)

    def _shell(self, name: str, executor: Any) -> Any:
        async def execute(request: ShellCommandRequest) -> Any:
            # The SDK reports an exception to the model as a command that failed.
            args = asdict(request.data.action)
            return await self.run(request.ctx_wrapper, name, args, lambda: executor(request))

        return execute

    def _local_shell(self, name: str, executor: Any) -> Any:
        async def execute(request: LocalShellCommandRequest) -> Any:
            args = request.data.action.model_dump()
            try:
                return await self.run(request.ctx_wrapper, name, args, lambda: executor(request))
            except Blocked as blocked:  # here an exception would end the run
                return str(blocked)

        return execute

    def _custom(self, name: str, invoke: Any) -> Any:
        async def execute(call: ToolContext[Any], text: str) -> Any:
            return await self.run(call, name, {"input": text}, lambda: invoke(call, text))

        return execute


@dataclass(frozen=True)
class _Editor:
    """Judges each operation of a patch. The SDK stops at the first that raises."""

    judge: Judge
    name: str
    editor: Any

    async def _apply(self, operation: ApplyPatchOperation) -> Any:
        args = {field: getattr(operation, field) for field in ("type", "path", "move_to", "diff")}
        run = operation.ctx_wrapper or RunContextWrapper(None)
        apply = getattr(self.editor, operation.type)
        return await self.judge.run(run, self.name, args, lambda: apply(operation))

    create_file = update_file = delete_file = _apply


def _refuse_unguarded_neighbours(agent: AgentBase[Any]) -> None:
    """A guardrail learns of its agent only when it is called, so it can object no sooner."""
    names = [
        tool.name
        for tool in agent.tools
        if not isinstance(tool, FunctionTool) and not is_settled(tool)
    ]
    refuse_unjudged(names, "`unjudged`. Call guard_agent(agent) to cover all of an agent's tools")

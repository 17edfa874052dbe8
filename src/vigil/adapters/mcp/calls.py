"""What the gate is shown of an MCP tool call: all that the tool will act on."""

from hashlib import sha256
from typing import Any, NamedTuple

from vigil.adapters.mcp.messages import Message, refuse_other_spellings
from vigil.client.calls import ANSWERS
from vigil.errors import Invalid

TOOL_CALL = "tools/call"
TASK_UPDATE = "tasks/update"

_STATE = "requestState"
_TASK = "taskId"
# The client's own bookkeeping differs between attempts at a call, so a hold could not cover it.
_NOT_FURTHER_INPUT = ("name", "arguments", "_meta", "task")
_REMEMBERED_ROUNDS = 1000


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    further_input: dict[str, Any]
    task: str | None = None

    def answered_with(self, answers: object) -> "Call":
        if not isinstance(answers, dict):
            raise Invalid(f"the call's {ANSWERS}: not a JSON object")
        so_far = {**self.further_input.get(ANSWERS, {}), **answers}
        return self._replace(further_input={**self.further_input, ANSWERS: so_far})

    def continued_by(self, fields: Message) -> "Call":
        others = {name: value for name, value in fields.items() if name != ANSWERS}
        call = self._replace(further_input={**self.further_input, **others})
        return call.answered_with(fields[ANSWERS]) if ANSWERS in fields else call


class Rounds:
    """Follows tools that ask for more input, which then comes in a later request.

    That request names a `requestState` or a task, whose meaning only the server knows. So one that
    the server is known to have sent stands for the input so far, and any other is shown as it is.
    """

    def __init__(self) -> None:
        self._earlier: dict[bytes, Call] = {}

    def read_call(self, params: Message) -> Call:
        fields = _further_input(params)
        tool, arguments = params.get("name"), params.get("arguments")
        if not isinstance(tool, str):
            raise Invalid("the call has no tool name")
        if not isinstance(arguments, dict | None):
            raise Invalid("the tool's arguments: not a JSON object")
        if earlier := self._earlier.get(_key(_STATE, tool, fields.get(_STATE))):
            del fields[_STATE]
        call = Call(tool, arguments or {}, earlier.further_input if earlier else {})
        return call.continued_by(fields)

    def read_task_update(self, params: Message) -> Call:
        fields = _further_input(params)
        if earlier := self._earlier.get(_key(_TASK, fields.get(_TASK))):
            del fields[_TASK]
        return (earlier or Call(TASK_UPDATE, {}, {})).continued_by(fields)

    def note(self, call: Call, result: object) -> None:
        if not isinstance(result, dict):
            return
        if isinstance(state := result.get(_STATE), str):
            self._earlier[_key(_STATE, call.tool, state)] = call
        if isinstance(task := result.get(_TASK, call.task), str):
            self._earlier[_key(_TASK, task)] = call._replace(task=task)
        while len(self._earlier) > _REMEMBERED_ROUNDS:
            del self._earlier[next(iter(self._earlier))]


def _further_input(params: Message) -> Message:
    refuse_other_spellings(params, _NOT_FURTHER_INPUT)
    return {
        name: value
        for name, value in params.items()
        if name not in _NOT_FURTHER_INPUT and value is not None
    }


def _key(*parts: object) -> bytes:
    return sha256(ascii(parts).encode()).digest()

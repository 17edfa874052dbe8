"""Passes messages between an MCP client and its server, and sees that each request is answered."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from vigil import jsontext
from vigil.adapters.mcp import messages
from vigil.adapters.mcp.calls import TASK_UPDATE, TOOL_CALL, Call, Rounds
from vigil.adapters.mcp.messages import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, Id, Message
from vigil.client import AsyncGate, Blocked
from vigil.client.calls import call_context, with_further_input
from vigil.client.question import ANSWER_TIME, EncodedArgs
from vigil.errors import Invalid

Send = Callable[[bytes], None]
Answer = Callable[[bytes | None], None]  # None settles a message that gets no answer

_JUDGED = (TOOL_CALL, TASK_UPDATE)
_GREETINGS = ("initialize", "server/discover")
_OPEN_ENDED = "subscriptions/listen"
_NOT_TOOL_INPUT = ("ping", "roots/list")


@dataclass
class _Request:
    method: str
    answer: Answer
    judging: asyncio.Task[None] | None = None
    running: Call | None = None


class _Batch:
    """Few servers take a batch, so its members go one by one and their answers are gathered."""

    def __init__(self, size: int, send: Send) -> None:
        self._unsettled = size
        self._send = send
        self._answers: list[bytes] = []

    def answer(self, line: bytes | None) -> None:
        self._unsettled -= 1
        if line:
            self._answers.append(line.strip())
        if self._answers and not self._unsettled:
            self._send(b"[%b]\n" % b",".join(self._answers))


class Relay:
    def __init__(
        self, gate: AsyncGate, name: str | None, program: str, to_client: Send, to_server: Send
    ) -> None:
        self._gate = gate
        self._name = name
        self._program = program
        self._to_client = to_client
        self._to_server = to_server
        self._requests: dict[Id, _Request] = {}
        self._servers_questions: dict[Id | None, str] = {}
        self._judging: set[asyncio.Task[None]] = set()
        self._rounds = Rounds()
        self._greeted = asyncio.Event()
        self._greeted.set()
        self._closed = False

    def owes_answers(self) -> bool:
        return self.is_judging() or any(
            each.method != _OPEN_ENDED for each in self._requests.values()
        )

    def is_judging(self) -> bool:
        return bool(self._judging)

    def close(self) -> None:
        """Let nothing more reach the server."""
        self._closed = True
        for task in self._judging:
            task.cancel()
        for request_id, request in list(self._requests.items()):
            if request.judging:
                text = "VIGIL's proxy is stopping, so this call did not run"
                self._refuse(request_id, text)

    def fail_unanswered(self, text: str) -> None:
        for request_id in list(self._requests):
            self._settle(request_id, messages.error(request_id, INTERNAL_ERROR, text))

    def from_server(self, line: bytes) -> None:
        line = _whole(line)
        message = messages.read_leniently(line) or {}
        message_id = messages.id_in(message)
        if message_id is not None and "method" in message:
            self._servers_questions[message_id] = str(message["method"])
        elif message_id in self._requests and not self._requests[message_id].judging:
            result = message.get("result")
            self._name = self._name or _announced_name(result)
            if call := self._requests[message_id].running:
                self._rounds.note(call, result)
            self._settle(message_id, line)
            return
        self._to_client(line)

    def from_client(self, line: bytes) -> None:
        if members := messages.batch_members(line):
            batch = _Batch(len(members), self._to_client)
            for member in members:
                self._take(_whole(member), batch.answer)
        elif line.strip():
            self._take(_whole(line), self._answer_singly)

    def _answer_singly(self, line: bytes | None) -> None:
        if line:
            self._to_client(line)

    def _take(self, line: bytes, answer: Answer) -> None:
        try:
            if self._closed:
                raise Invalid("the proxy is stopping")
            message = messages.read_strictly(line)
            if "method" in message and messages.id_in(message) in self._requests:
                raise Invalid("an unanswered request has the same id")
        except Invalid as refusal:
            self._turn_away(line, f"VIGIL did not pass this message on: {refusal}", answer)
            return
        if "method" in message and "id" in message:
            self._take_request(line, message, answer)
            return
        answer(None)
        if "method" in message:
            self._take_notification(line, message)
        else:
            self._take_response(line, message)

    def _turn_away(self, line: bytes, text: str, answer: Answer) -> None:
        message = messages.read_leniently(line)
        message_id = messages.id_in(message)
        if message is None:
            answer(messages.error(None, PARSE_ERROR, text))
        elif "method" not in message and message_id in self._servers_questions:
            del self._servers_questions[message_id]
            self._to_server(messages.error(message_id, INTERNAL_ERROR, text))
            answer(None)
        elif message.get("method") == TOOL_CALL and message_id is not None:
            answer(messages.failed_call(message_id, text))
        else:
            answer(messages.error(message_id, INVALID_REQUEST, text))

    def _take_request(self, line: bytes, message: Message, answer: Answer) -> None:
        method, params = message["method"], message.get("params") or {}
        request = self._requests[message["id"]] = _Request(method, answer)
        if method in _GREETINGS:
            self._greeted.clear()
        if method in _JUDGED:
            request.judging = self._start(self._judge_request(line, message["id"], params))
        else:
            self._to_server(line)

    def _take_notification(self, line: bytes, message: Message) -> None:
        if message["method"] in _JUDGED:  # with no id, a refusal could not be told
            return
        cancelled = messages.id_in(message.get("params"), "requestId")
        if message["method"] == "notifications/cancelled" and cancelled in self._requests:
            judging = self._requests[cancelled].judging
            self._settle(cancelled, None)
            if judging:
                judging.cancel()
                return
        self._to_server(line)

    def _take_response(self, line: bytes, message: Message) -> None:
        question_id = messages.id_in(message)
        method = self._servers_questions.pop(question_id, "unasked")
        if "result" not in message or method in _NOT_TOOL_INPUT:
            self._to_server(line)
            return
        # The protocol does not say which call a server's question is for, so all must allow it.
        running = [each.running for each in self._requests.values() if each.running]
        calls = running or [Call(method, {}, {})]
        answered = [call.answered_with({method: message["result"]}) for call in calls]
        self._start(self._judge_response(line, question_id, answered))

    def _start(self, judgement: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(judgement)
        self._judging.add(task)
        task.add_done_callback(self._judging.discard)
        return task

    async def _judge_request(self, line: bytes, request_id: Id, params: Message) -> None:
        request = self._requests[request_id]
        try:
            with Blocked.on_failure():
                if request.method == TOOL_CALL:
                    call = self._rounds.read_call(params)
                else:
                    call = self._rounds.read_task_update(params)
                await self._require(call)
        except Blocked as blocked:
            self._refuse(request_id, str(blocked))
            return
        request.judging, request.running = None, call
        self._to_server(line)

    async def _judge_response(self, line: bytes, question_id: Id | None, calls: list[Call]) -> None:
        try:
            with Blocked.on_failure():
                for call in calls:
                    await self._require(call)
        except Blocked as blocked:
            line = messages.error(question_id, INTERNAL_ERROR, str(blocked))
        self._to_server(line)

    async def _require(self, call: Call) -> None:
        judged = with_further_input(call.arguments, call.further_input)
        try:
            args = EncodedArgs(jsontext.encode(judged))
        except (ValueError, RecursionError) as error:
            raise Invalid(f"the call cannot be written as JSON: {error}") from None
        if not self._name:
            # Piped input brings the first call before the server has had time to give its name.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._greeted.wait(), self._gate.timeout + ANSWER_TIME)
            if not self._greeted.is_set():
                raise Invalid("the MCP server has not answered its first request")
        # Settled by the first call, so that a repeated call meets its own hold.
        self._name = self._name or self._program
        server = re.sub(r"[^A-Za-z0-9_-]", "_", self._name)
        await self._gate.require(f"mcp__{server}__{call.tool}", args, call_context())

    def _refuse(self, request_id: Id, text: str) -> None:
        if self._requests[request_id].method == TOOL_CALL:
            self._settle(request_id, messages.failed_call(request_id, text))
        else:
            self._settle(request_id, messages.error(request_id, INTERNAL_ERROR, text))

    def _settle(self, request_id: Id, line: bytes | None) -> None:
        request = self._requests.pop(request_id)
        request.answer(line)
        if request.method in _GREETINGS and not any(
            each.method in _GREETINGS for each in self._requests.values()
        ):
            self._greeted.set()


def _whole(line: bytes) -> bytes:
    return line if line.endswith(b"\n") else line + b"\n"


def _announced_name(result: object) -> str | None:
    match result:
        case {"serverInfo": {"name": str(name)}}:
            return name
        case {"_meta": {"io.modelcontextprotocol/serverInfo": {"name": str(name)}}}:
            return name
    return None

"""A proxy for an MCP server on standard input and output.

It relays whole messages between the SDK's two transports and holds back only `tools/call`, so
client and server settle the protocol's version and features between themselves.
"""

import asyncio
import os
import re
import signal
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

import anyio
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import (
    CallToolResult,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
    TextContent,
)

from vigil.client import AsyncGate, Blocked
from vigil.client.calls import call_context
from vigil.errors import Invalid, Unavailable

Incoming = AsyncIterable[SessionMessage | Exception]
Send = Callable[[SessionMessage], Awaitable[None]]


async def serve(command: Sequence[str], name: str | None, gate: AsyncGate) -> None:
    """Run `command` behind the gate until the client leaves. Raises if the server ends first."""
    lines = _InputLines()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lines.end)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("VIGIL_")}
    child = StdioServerParameters(command=command[0], args=list(command[1:]), env=environment)

    async with gate, AsyncExitStack() as stack:
        try:
            from_server, to_server = await stack.enter_async_context(stdio_client(child))
        except OSError as error:
            raise Invalid(f"cannot start {command[0]}: {error.strerror}") from None
        async with stdio_server(cast(Any, lines)) as (from_client, to_client), to_client:
            relay = _Relay(gate, name, os.path.basename(command[0]), to_client.send, to_server.send)
            answers = asyncio.create_task(relay.pass_answers(from_server))
            answers.add_done_callback(lambda _: lines.end())
            await relay.pass_requests(from_client)
            server_ended = not answers.cancel()
    if server_ended:
        answers.result()
        raise Unavailable(f"the MCP server {command[0]} has ended")


class _Relay:
    def __init__(
        self, gate: AsyncGate, name: str | None, program: str, to_client: Send, to_server: Send
    ) -> None:
        self._gate = gate
        self._name = name
        self._program = program
        self._to_client = to_client
        self._to_server = to_server
        self._waiting: dict[RequestId, asyncio.Task[None]] = {}

    async def pass_answers(self, messages: Incoming) -> None:
        async for item in messages:
            if isinstance(item, SessionMessage):
                if self._name is None and isinstance(item.message, JSONRPCResponse):
                    self._name = _announced_name(item.message.result)
                await self._to_client(item)

    async def pass_requests(self, messages: Incoming) -> None:
        async with asyncio.TaskGroup() as calls:
            async for item in messages:
                # What did not parse is dropped; the transport has answered it where it could.
                match item.message if isinstance(item, SessionMessage) else None:
                    case None | JSONRPCNotification(method="tools/call"):
                        pass
                    case JSONRPCRequest(method="tools/call") as call:
                        self._give_up(call.id)
                        self._waiting[call.id] = calls.create_task(self._judge(call))
                    case JSONRPCNotification(
                        method="notifications/cancelled",
                        params={"requestId": int() | str() as request_id},
                    ) if request_id in self._waiting:
                        self._give_up(request_id)
                    case message:
                        await self._forward(SessionMessage(message))
            for request_id in list(self._waiting):
                self._give_up(request_id)

    def _give_up(self, request_id: RequestId) -> None:
        if task := self._waiting.pop(request_id, None):
            task.cancel()

    async def _judge(self, call: JSONRPCRequest) -> None:
        send: Send = self._forward
        answer = SessionMessage(call)
        try:
            with Blocked.on_failure():
                await self._gate.require(*self._read(call.params or {}), call_context())
        except Blocked as blocked:
            send, answer = self._to_client, _refusal(call.id, blocked)
        del self._waiting[call.id]
        await send(answer)

    def _read(self, params: dict[str, Any]) -> tuple[str, Any]:
        tool, args = params.get("name"), params.get("arguments")
        if not isinstance(tool, str):
            raise Invalid("the call has no tool name")
        # Settled by the first call, so that a repeated call meets its own hold.
        self._name = self._name or self._program
        server = re.sub(r"[^A-Za-z0-9_-]", "_", self._name)
        return f"mcp__{server}__{tool}", {} if args is None else args

    async def _forward(self, message: SessionMessage) -> None:
        # If the server has gone, `pass_answers` ends the session.
        with suppress(anyio.BrokenResourceError):
            await self._to_server(message)


def _announced_name(result: dict[str, Any]) -> str | None:
    match result:
        case {"serverInfo": {"name": str(name)}}:
            return name
        case {"_meta": {"io.modelcontextprotocol/serverInfo": {"name": str(name)}}}:
            return name
    return None


def _refusal(request_id: RequestId, blocked: Blocked) -> SessionMessage:
    result = CallToolResult(content=[TextContent(text=str(blocked))], is_error=True)
    fields = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    return SessionMessage(JSONRPCResponse(jsonrpc="2.0", id=request_id, result=fields))


class _InputLines:
    """Standard input, with an `end`: the SDK's own reader would keep the process from exiting."""

    def __init__(self) -> None:
        self._lines: asyncio.Queue[str] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, daemon=True).start()

    def end(self) -> None:
        self._lines.put_nowait("")

    def _read(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            try:
                with open(0, encoding="utf-8", errors="replace", closefd=False) as lines:
                    for line in lines:
                        self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
            finally:
                self._loop.call_soon_threadsafe(self.end)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._lines.get():
            yield line

"""A proxy for an MCP server on standard input and output.

It passes each message on as the bytes that it came in, and holds back only what a tool will act
on. So client and server settle the protocol's version and features between themselves.
"""

import asyncio
import os
import select
import signal
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic

from vigil.adapters.mcp.relay import Relay
from vigil.client import AsyncGate
from vigil.errors import Invalid, Unavailable
from vigil.secret_settings import environment_for_others

_LAST_ANSWERS_TIME = 60.0
_TIME_TO_EXIT = 2.0
_LOOK_EVERY = 0.02


async def serve(command: Sequence[str], name: str | None, gate: AsyncGate) -> None:
    """Run `command` behind the gate until the client leaves. Raises if the server ends first."""
    stopped, input_ended = asyncio.Event(), asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stopped.set)
    server = await _start(command)
    assert server.stdin

    def to_client(line: bytes) -> None:
        try:
            while line:
                line = line[os.write(1, line) :]
        except OSError:
            stopped.set()

    async with gate:
        relay = Relay(gate, name, os.path.basename(command[0]), to_client, server.stdin.write)
        reader = (loop, relay.from_client, input_ended.set)
        threading.Thread(target=_read_input, args=reader, daemon=True).start()
        answers = asyncio.create_task(_pass_answers(server, relay))
        client = asyncio.create_task(_client_is_served(input_ended, relay))
        ends = (answers, client, asyncio.create_task(stopped.wait()))
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        server_ended = answers.done()
        relay.close()
        await _stop(server, answers)
        relay.fail_unanswered(f"the MCP server {command[0]} has ended without answering")
    if server_ended:
        answers.result()
        raise Unavailable(f"the MCP server {command[0]} has ended")


async def _start(command: Sequence[str]) -> Process:
    try:
        return await asyncio.create_subprocess_exec(
            *command,
            stdin=PIPE,
            stdout=PIPE,
            env=environment_for_others(),
            limit=sys.maxsize,
            start_new_session=True,  # so that it can be stopped with all that it has started
        )
    except OSError as error:
        raise Invalid(f"cannot start {command[0]}: {error.strerror}") from None


def _read_input(
    loop: asyncio.AbstractEventLoop, on_line: Callable[[bytes], None], on_end: Callable[[], None]
) -> None:
    """Runs in a thread, since asyncio cannot read a standard input that is a file."""
    with suppress(RuntimeError):  # the loop has closed
        try:
            with open(0, "rb", closefd=False) as lines:
                for line in lines:
                    loop.call_soon_threadsafe(on_line, line)
        finally:
            loop.call_soon_threadsafe(on_end)


async def _pass_answers(server: Process, relay: Relay) -> None:
    assert server.stdout
    async for line in server.stdout:
        relay.from_server(line)


async def _client_is_served(input_ended: asyncio.Event, relay: Relay) -> None:
    """Returns once the input has ended and its requests are answered, or nobody reads answers."""
    await input_ended.wait()
    hang_up = select.poll()
    hang_up.register(1, 0)
    deadline = monotonic() + _LAST_ANSWERS_TIME
    while relay.owes_answers() and not hang_up.poll(0) and monotonic() < deadline:
        if relay.is_judging():
            deadline = monotonic() + _LAST_ANSWERS_TIME
        await asyncio.sleep(_LOOK_EVERY)


async def _stop(server: Process, answers: asyncio.Task[None]) -> None:
    assert server.stdin
    server.stdin.close()
    ended = (answers, asyncio.create_task(server.wait()))
    for number in (signal.SIGTERM, signal.SIGKILL):
        _, running = await asyncio.wait(ended, timeout=_TIME_TO_EXIT)
        if not running:
            return
        with suppress(ProcessLookupError):
            os.killpg(server.pid, number)
    await asyncio.wait(ended, timeout=_TIME_TO_EXIT)

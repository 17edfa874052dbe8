"""The gate, for asyncio."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from contextlib import nullcontext
from functools import wraps
from io import BytesIO
from typing import Any, ParamSpec, Self, TypeVar

import aiohttp

from vigil.client.address import Address
from vigil.client.decision import Blocked, Decision
from vigil.client.errors import Unreachable
from vigil.client.guarded import Guarded, check_tool_name
from vigil.client.prompts import inside_tool
from vigil.client.question import DEFAULT_TIMEOUT, KEY_VARIABLE, EncodedArgs, Question
from vigil.client.reply import Reply, accept
from vigil.errors import Refusal

P = ParamSpec("P")
R = TypeVar("R")


class AsyncGate:
    """`Gate`, awaited. A cancelled call stops waiting and leaves its release unused.

    Inside `async with` it keeps connections open. Outside, each call opens its own, so that it
    works in any event loop and needs no closing.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        agent_id: str | None = None,
    ) -> None:
        self.address = Address(url, key, KEY_VARIABLE)
        self.timeout = timeout
        self.agent_id = agent_id
        self._session: aiohttp.ClientSession | None = None

    async def check(
        self,
        tool: str,
        args: Mapping[str, Any] | EncodedArgs,
        context: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        can_ask: bool = False,
    ) -> Decision:
        """Return the gate's decision, or raise a `Refusal` if there is none."""
        timeout = self.timeout if timeout is None else timeout
        question = Question(tool, args, context, self.agent_id, timeout, can_ask=can_ask)
        async with nullcontext(self._session) if self._session else self._open() as session:
            while True:
                await asyncio.sleep(question.pause())
                try:
                    reply = await self._ask(session, question)
                except Refusal as error:
                    question.failed(error)
                    continue
                if (decision := question.answered(*reply)) is not None:
                    return decision

    async def require(
        self,
        tool: str,
        args: Mapping[str, Any] | EncodedArgs,
        context: Mapping[str, Any] | None = None,
    ) -> Decision:
        """Return only if the call may run; otherwise, whatever the cause, raise `Blocked`."""
        with Blocked.on_failure():
            decision = await self.check(tool, args, context)
        return decision.enforce()

    def guard(
        self,
        tool: str | None = None,
        *,
        context: Callable[[], Mapping[str, Any]] = dict,
        unjudged: Collection[str] = (),
    ) -> Callable[[Callable[P, Awaitable[R]]], Callable[P, Coroutine[Any, Any, R]]]:
        """`Gate.guard`, for a coroutine function."""
        check_tool_name(tool)

        def decorate(function: Callable[P, Awaitable[R]]) -> Callable[P, Coroutine[Any, Any, R]]:
            guarded = Guarded(function, tool, context, unjudged, is_async=True)

            @wraps(function)
            async def run(*args: P.args, **kwargs: P.kwargs) -> R:
                call, action = guarded.freeze(args, kwargs)
                await self.require(*action)
                with inside_tool():
                    return await function(*call.args, **call.kwargs)

            return run

        return decorate

    def _open(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # With a limit, calls that wait for a person would queue all others behind them.
            connector=aiohttp.TCPConnector(limit=0, resolver=aiohttp.ThreadedResolver()),
            headers=self.address.headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    async def _ask(self, session: aiohttp.ClientSession, question: Question) -> Reply:
        url = self.address.url
        body, seconds = question.request()
        try:
            async with (
                asyncio.timeout(seconds),
                session.post(
                    f"{url}/actions",
                    data=BytesIO(body),
                    headers=question.headers,
                    allow_redirects=False,
                ) as response,
            ):
                reply = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable.because(url, error) from error
        return accept(url, response.status, reply, response.headers.get("Retry-After", ""))

    async def __aenter__(self) -> Self:
        self._session = self._open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

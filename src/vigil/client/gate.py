"""The gate, for code that may block."""

import time
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

from vigil.client.api import Api
from vigil.client.decision import Blocked, Decision
from vigil.client.prompts import inside_tool
from vigil.client.question import DEFAULT_TIMEOUT, KEY_VARIABLE, Question
from vigil.errors import Refusal

P = ParamSpec("P")
R = TypeVar("R")


class Gate:
    """Asks whether a tool call may run. Threads can share one.

    `url` and `key` default to VIGIL_URL and VIGIL_AGENT_KEY. `timeout` is how many seconds a held
    call waits for a person. `agent_id` is only for a key that is bound to "*".
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        agent_id: str | None = None,
    ) -> None:
        self.api = Api(url, key, key_variable=KEY_VARIABLE)
        self.timeout = timeout
        self.agent_id = agent_id

    def check(
        self,
        tool: str,
        args: Mapping[str, Any],
        context: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        can_ask: bool = False,
    ) -> Decision:
        """Return the gate's decision, or raise a `Refusal` if there is none."""
        timeout = self.timeout if timeout is None else timeout
        question = Question(tool, args, context, self.agent_id, timeout, can_ask=can_ask)
        while True:
            time.sleep(question.pause())
            body, seconds = question.request()
            try:
                reply = self.api.send_once("POST", "/actions", body, question.headers, seconds)
            except Refusal as error:
                question.failed(error)
                continue
            if (decision := question.answered(*reply)) is not None:
                return decision

    def require(
        self, tool: str, args: Mapping[str, Any], context: Mapping[str, Any] | None = None
    ) -> Decision:
        """Return only if the call may run; otherwise, whatever the cause, raise `Blocked`."""
        with Blocked.on_failure():
            decision = self.check(tool, args, context)
        return decision.enforce()

    def guard(
        self,
        tool: str | None = None,
        *,
        context: Callable[[], Mapping[str, Any]] = dict,
        unjudged: Collection[str] = (),
    ) -> Callable[[Callable[P, R]], Callable[P, R]]:
        """Decorate a function so that it runs only when allowed, on a copy of what was judged.

        `unjudged` names parameters that are not the agent's to choose, such as a connection.
        """
        from vigil.client.guarded import Guarded, check_tool_name

        check_tool_name(tool)

        def decorate(function: Callable[P, R]) -> Callable[P, R]:
            guarded = Guarded(function, tool, context, unjudged, is_async=False)

            @wraps(function)
            def run(*args: P.args, **kwargs: P.kwargs) -> R:
                call, action = guarded.freeze(args, kwargs)
                self.require(*action)
                with inside_tool():
                    return function(*call.args, **call.kwargs)

            return run

        return decorate

    def close(self) -> None:
        self.api.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

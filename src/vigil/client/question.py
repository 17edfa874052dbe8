"""One tool call's exchange with the gate: what to send next, and when to stop. It does no I/O."""

import json
import os
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any

from vigil.client.decision import Decision
from vigil.client.errors import ApiError
from vigil.client.patience import SHORTEST_PAUSE, TOO_MANY_REQUESTS, pause_for, pause_or_give_up
from vigil.errors import Invalid, Refusal, TooLarge

KEY_VARIABLE = "VIGIL_AGENT_KEY"
DEFAULT_TIMEOUT = 600.0
LONGEST_WAIT = 45.0  # under the server's 60 s, and the 60 s after which proxies drop a quiet line
ANSWER_TIME = 10.0  # what the server gets on top of any wait
LARGEST_BODY = 2 * 1024 * 1024

_PAUSES = (0.05, 0.25, 1.0)
_WORTH_REPEATING = (408, 502, 503, 504)
# A value that contains itself ends in a RecursionError, so the slower search for one is off.
_to_json = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")
).encode


class EncodedArgs(bytes):
    """A tool's arguments, already written as a JSON object, so that no number is rounded."""


class Question:
    """Ends within `timeout` + `ANSWER_TIME` seconds."""

    def __init__(
        self,
        tool: str,
        args: Mapping[str, Any] | EncodedArgs,
        context: Mapping[str, Any] | None,
        agent_id: str | None,
        timeout: float,
        clock: Callable[[], float] = monotonic,
        *,
        can_ask: bool = False,
    ) -> None:
        self._clock = clock
        self._deadline = clock() + timeout
        # A caller who will not wait for a reviewer still waits a while for a busy server.
        self._busy_deadline = clock() + max(timeout, ANSWER_TIME)
        self._held = False
        self._failures = 0
        self._not_before = 0.0
        # One key for every attempt, so that a release whose answer was lost is not lost with it.
        self.headers = {"Idempotency-Key": os.urandom(16).hex()}

        if not isinstance(args, Mapping | EncodedArgs):
            raise Invalid("the tool's arguments: not a JSON object")
        action: dict[str, object] = {"tool": tool, "context": dict(context or {})}
        if agent_id is not None:
            action["agent_id"] = agent_id
        if can_ask:
            action["can_ask"] = True
        try:
            encoded = args if isinstance(args, EncodedArgs) else _to_json(dict(args)).encode()
            self._action = b'%b,"args":%b}' % (_to_json(action).encode()[:-1], encoded)
        except (TypeError, ValueError, RecursionError) as error:
            raise Invalid(f"the call cannot be written as JSON: {error}") from None
        if len(self._action) > LARGEST_BODY:
            raise TooLarge("the call is over 2 MiB, the most that the gate takes; split it up")

    def pause(self) -> float:
        """The seconds to let pass before the next request."""
        return max(self._not_before - self._clock(), 0)

    def request(self) -> tuple[bytes, float]:
        """The next body to post, and the seconds to allow for its answer."""
        left = self._deadline - self._clock()
        # The first request does not wait, so that a stuck server is not mistaken for a hold.
        wait = min(max(left, 0), LONGEST_WAIT) if self._held else 0
        if wait:
            # A server that is stopping answers a wait at once, and must not be asked in a spin.
            self._not_before = min(self._clock() + SHORTEST_PAUSE, self._deadline)
        body = b'%b,"wait":%.3f}' % (self._action[:-1], wait) if wait else self._action
        return body, max(min(wait, left) + ANSWER_TIME, 0.001)

    def answered(self, reply: bytes, retry_after: float | None = None) -> Decision | None:
        """The final decision, or None to ask again."""
        try:
            answer = json.loads(reply)
        except ValueError:
            answer = None
        if not isinstance(answer, dict) or not isinstance(answer.get("allowed"), bool):
            raise ApiError("the answer is not a decision of VIGIL's. Check VIGIL_URL")
        decision = Decision._make(answer.get(field) for field in Decision._fields)
        self._failures = 0
        self._held = decision.waiting and self._clock() < self._deadline
        if retry_after is not None:  # the key has too many waits open, so this one did not wait
            self._not_before = min(self._clock() + pause_for(retry_after), self._deadline)
        return None if self._held else decision

    def failed(self, error: Refusal) -> None:
        """Raises `error` unless it is worth asking again."""
        if isinstance(error, ApiError) and error.status == TOO_MANY_REQUESTS:
            self._failures = 0
            pause = pause_or_give_up(error, self._busy_deadline - self._clock())
            self._not_before = self._clock() + pause
            return
        self._failures += 1
        pause = _PAUSES[min(self._failures, len(_PAUSES)) - 1]
        if isinstance(error, ApiError) and error.retry_after is not None:
            pause = pause_for(error.retry_after)
        left = self._deadline - self._clock() - pause
        # A hold outlives a restart of the server, so its wait does too.
        again = (self._held and left > 0) or (self._failures < len(_PAUSES) and left > -ANSWER_TIME)
        if error.status not in _WORTH_REPEATING or not again:
            raise error
        self._not_before = self._clock() + pause

"""How long to leave a server alone after it has asked for time."""

import os

from vigil.client.errors import ApiError

TOO_MANY_REQUESTS = 429
SHORTEST_PAUSE = 0.25

_UNSTATED_PAUSE = 1.0
_JITTER = 0.25


def pause_for(retry_after: float | None) -> float:
    """What `Retry-After` asks for and a little more, so that clients do not all return at once."""
    asked = _UNSTATED_PAUSE if retry_after is None else max(retry_after, SHORTEST_PAUSE)
    return asked * (1 + _JITTER * os.urandom(1)[0] / 255)  # `random` is slow to import


def pause_or_give_up(refusal: ApiError, seconds_left: float) -> float:
    """The pause before repeating a request that got a 429. Raises if it is not over in time."""
    pause = pause_for(refusal.retry_after)
    if pause < seconds_left:
        return pause
    raise ApiError(
        f"this key is sending more than its share, and there is no time left to wait: {refusal}",
        refusal.status,
        refusal.code,
        refusal.retry_after,
    ) from refusal

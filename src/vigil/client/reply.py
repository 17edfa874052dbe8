"""What the clients keep of an HTTP answer."""

from typing import NamedTuple

from vigil.client.errors import ApiError


class Reply(NamedTuple):
    body: bytes
    retry_after: float | None = None


def accept(url: str, status: int, body: bytes, retry_after: str = "") -> Reply:
    """Return a 2xx answer, and raise any other. VIGIL gives `Retry-After` in whole seconds."""
    seconds = float(retry_after) if retry_after.strip().isdecimal() else None
    if not 200 <= status < 300:
        raise ApiError.from_reply(url, status, body, seconds)
    return Reply(body, seconds)

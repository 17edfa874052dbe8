"""What goes wrong between a client and the server."""

import json

from vigil.errors import Refusal, Unavailable


class Unreachable(Unavailable):
    """No whole answer came, so the request may or may not have taken effect."""

    code = "unreachable"

    @classmethod
    def because(cls, url: str, error: Exception) -> "Unreachable":
        cause = "timed out" if isinstance(error, TimeoutError) else str(error) or repr(error)
        return cls(f"no answer from VIGIL at {url}: {cause}. Check VIGIL_URL and the server")


class ApiError(Refusal):
    """The server answered with an error, or with something that VIGIL would not send."""

    def __init__(
        self,
        message: str,
        status: int = 502,
        code: str = "bad_answer",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after

    @classmethod
    def from_reply(
        cls, url: str, status: int, body: bytes, retry_after: float | None
    ) -> "ApiError":
        try:
            error = json.loads(body)["error"]
            return cls(str(error["message"]), status, str(error["code"]), retry_after)
        except (ValueError, LookupError, TypeError):
            what = "a redirect, which is never followed" if 300 <= status < 400 else "not VIGIL's"
            message = f"{url} answered {status} ({what}). Check VIGIL_URL and the server"
            return cls(message, status, retry_after=retry_after)

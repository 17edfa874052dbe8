"""The ways in which VIGIL says no. Each message is shown to the user as it is."""


class Refusal(Exception):
    status = 500
    code = "internal"


class NotJson(Refusal):
    status = 400
    code = "not_json"


class Unauthorized(Refusal):
    status = 401
    code = "unauthorized"


class Forbidden(Refusal):
    status = 403
    code = "forbidden"


class NotFound(Refusal):
    status = 404
    code = "not_found"


class TooSlow(Refusal):
    status = 408
    code = "too_slow"


class Conflict(Refusal):
    status = 409
    code = "conflict"


class PreconditionFailed(Refusal):
    status = 412
    code = "precondition_failed"


class TooLarge(Refusal):
    status = 413
    code = "too_large"


class Invalid(Refusal):
    status = 422
    code = "invalid"


class TooManyRequests(Refusal):
    """The key is past its share of `limit`. Nothing was done, so the request can be repeated."""

    status = 429
    code = "too_many_requests"

    def __init__(self, message: str, limit: str, retry_after: int = 1) -> None:
        super().__init__(f"{message}; try again in {retry_after} s")
        self.limit = limit
        self.retry_after = retry_after


class Unavailable(Refusal):
    """`detail` is for the operator's log. The API's callers see only the message."""

    status = 503
    code = "unavailable"

    def __init__(self, message: str, detail: object = None) -> None:
        super().__init__(message)
        self.cause = f"{message}: {str(detail).strip()}" if detail else message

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


class Conflict(Refusal):
    status = 409
    code = "conflict"


class TooLarge(Refusal):
    status = 413
    code = "too_large"


class Invalid(Refusal):
    status = 422
    code = "invalid"


class Unavailable(Refusal):
    status = 503
    code = "unavailable"

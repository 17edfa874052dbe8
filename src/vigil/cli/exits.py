"""What the command's exit status means. `vigil hook` alone differs: its host gives 2 a meaning."""

from enum import IntEnum

import click

from vigil.errors import Refusal
from vigil.visible import visible


class Exit(IntEnum):
    OK = 0
    FAILED = 1  # it ran and the answer is no: a bad signature, an undelivered ping
    USAGE = 2
    INVALID = 3  # a file, a value or a setting was refused
    NOT_PERMITTED = 4  # the key is missing, revoked or lacks the scope
    NOT_FOUND = 5
    CONFLICT = 6
    UNAVAILABLE = 7  # the server is unreachable or cannot serve: worth another try
    INTERRUPTED = 130
    PIPE_CLOSED = 141  # as a shell reports SIGPIPE


_BY_STATUS = {
    400: Exit.INVALID,
    401: Exit.NOT_PERMITTED,
    403: Exit.NOT_PERMITTED,
    404: Exit.NOT_FOUND,
    408: Exit.UNAVAILABLE,
    409: Exit.CONFLICT,
    412: Exit.CONFLICT,
    413: Exit.INVALID,
    422: Exit.INVALID,
    429: Exit.UNAVAILABLE,
    502: Exit.UNAVAILABLE,
    503: Exit.UNAVAILABLE,
    504: Exit.UNAVAILABLE,
}


class Failure(click.ClickException):
    """Ends the command with `Error: message` on standard error."""

    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__(visible(message, keep="\n"))
        self.exit_code = int(code)  # type: ignore[misc]

    @classmethod
    def of(cls, refusal: Refusal) -> "Failure":
        return cls(str(refusal), _BY_STATUS.get(refusal.status, Exit.FAILED))

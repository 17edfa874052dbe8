"""What goes into a policy's judgement, and what comes out."""

from typing import Any, Literal, get_args

from msgspec import Struct

MAX_BYTES = 1 << 20  # of a policy

Status = Literal["pass", "alert", "hold", "deny", "collapse"]
STRICTNESS: dict[Status, int] = {status: rank for rank, status in enumerate(get_args(Status))}


class Call(Struct):
    agent_id: str
    tool: str
    args: dict[str, Any]
    context: dict[str, Any]


class Verdict(Struct, frozen=True):
    status: Status
    rule: str | None
    reason: str  # goes to webhooks and the ledger, so never holds a value from args or context


class Mistake(Exception):
    """Something wrong in a policy, at the keys and indexes in `place`."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place

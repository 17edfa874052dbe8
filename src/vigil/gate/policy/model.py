"""What goes into a policy's judgement, and what comes out."""

from typing import Any, Literal, get_args

from msgspec import Struct

MAX_BYTES = 1 << 20  # A policy can be this large.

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
    reason: str  # Webhooks and the ledger get this, so it never quotes args or context.


class Mistake(Exception):
    """Something wrong in a policy, at the keys and indexes in `place`."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place

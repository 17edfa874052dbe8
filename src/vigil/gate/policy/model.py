"""What goes into a policy's judgement, and what comes out."""

from typing import Any, Literal, get_args

from msgspec import Struct

MAX_BYTES = 1 << 20  # A policy can be this large.

Status = Literal["pass", "alert", "ask", "hold", "deny", "collapse"]
STRICTNESS: dict[Status, int] = {status: rank for rank, status in enumerate(get_args(Status))}


def strictest(*statuses: Status) -> Status:
    return max(statuses, key=STRICTNESS.__getitem__)


class Call(Struct):
    agent_id: str
    tool: str
    args: dict[str, Any]
    context: dict[str, Any]


class Objection(Struct, frozen=True):
    """One cause of a verdict stricter than `alert`. `part` and `grant` can quote the call."""

    status: Status
    rule: str | None  # This is None for the default, and for a part that cannot be judged.
    failed: bool = False
    part: str | None = None  # This is the part's shell text, cut to a length that can be shown.
    program: str | None = None  # This is the part's `command.name`.
    grant: str | None = None


class Verdict(Struct, frozen=True):
    status: Status
    rule: str | None
    reason: str  # Webhooks and the ledger get this, so it never quotes args or context.
    # These are all there for an `ask` or a `hold`. Judging stops early at a stricter verdict.
    objections: tuple[Objection, ...] = ()


class Mistake(Exception):
    """Something wrong in a policy, at the keys and indexes in `place`."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place

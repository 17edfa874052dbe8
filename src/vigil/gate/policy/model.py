"""What goes into a policy's judgement, and what comes out."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, get_args

from msgspec import Struct

MAX_BYTES = 1 << 20  # A policy can be this large.

Status = Literal["pass", "alert", "ask", "hold", "deny", "collapse"]
STRICTNESS: dict[Status, int] = {status: rank for rank, status in enumerate(get_args(Status))}
Mode = Literal["enforce", "shadow"]

OWNER = "owner"  # In a review's `by`, this is the agent's owner, and never a group.

_SHOWN_NAME = 128


def covers(globs: Sequence[str], agent_id: str) -> bool:
    """Whether a policy with these `agents` judges the agent. Without any, it judges all."""
    return not globs or any(_matches(glob, agent_id) for glob in globs)


def _matches(glob: str, text: str) -> bool:
    """`fnmatch` would compile a regular expression, which is too slow for the org's lock."""
    if "*" not in glob:
        return text == glob
    first, *middle, last = glob.split("*")
    at, end = len(first), len(text) - len(last)
    if at > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


def shown_tool(tool: str) -> str:
    return tool if len(tool) <= _SHOWN_NAME else tool[:_SHOWN_NAME] + "…"


def strictest(*statuses: Status) -> Status:
    return max(statuses, key=STRICTNESS.__getitem__)


class Call(Struct):
    agent_id: str
    tool: str
    args: dict[str, Any]
    context: dict[str, Any]
    now: int | None = None  # A rule that reads `now` fails without it.
    owner: str | None = None


class Reading(Struct, frozen=True):
    """A counter's value before the call."""

    name: str
    value: Decimal


class Quorum(Struct, frozen=True, omit_defaults=True):
    """A `review`: how many different people must approve, and from where."""

    by: tuple[str, ...] = ()  # It has groups, or `owner`. Without any, it takes any reviewer.
    approvals: int = 1

    def __str__(self) -> str:
        people = "1 person" if self.approvals == 1 else f"{self.approvals} people"
        names = ["the agent's owner" if name == OWNER else name for name in self.by]
        if self.by == (OWNER,):
            return names[0]
        return f"{people} from {' or '.join(names)}" if names else f"{people} with the scope review"


class Objection(Struct, frozen=True):
    """One cause of a verdict stricter than `alert`. `part` and `grant` can quote the call."""

    status: Status
    rule: str | None  # This is None for the default, and for a part that cannot be judged.
    failed: bool = False
    part: str | None = None  # This is the part's shell text, cut to a length that can be shown.
    program: str | None = None  # This is the part's `command.name`.
    grant: str | None = None
    policy: str | None = None  # These two are None if no policy covers the call.
    policy_digest: str | None = None
    counters: tuple[Reading, ...] = ()  # These are what the rule read.
    reviews: tuple[Quorum, ...] = ()  # A release must meet all of these.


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

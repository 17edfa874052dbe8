"""A hold's states. This module does no I/O.

- A hold is *live*, and the same action joins it, until it expires or its release is used.
- It is *open* while `pending` or `escalated`. Only an open hold takes a review.
- It is escalated at most once, and then someone else must decide it.
- A release is used at most once: using it ends the hold's life.
"""

from typing import Literal

from msgspec import Struct

from vigil.errors import Conflict, Forbidden
from vigil.events.names import Outcome

Review = Literal["pending", Outcome]

TIMEOUT_REVIEWER = "vigil:timeout"
COLLAPSE_REVIEWER = "vigil:collapse"
COLLAPSE_NOTE = "The agent was collapsed."

_NEXT: dict[Review, set[Outcome]] = {
    "pending": {"released", "rejected", "escalated"},
    "escalated": {"released", "rejected"},
    "released": set(),
    "rejected": set(),
}


class Hold(Struct):
    action_id: int
    agent_id: str
    fingerprint: bytes | None  # This is None once the hold is no longer live.
    review: Review
    timeout: int
    expires_at: int
    escalated_by: str | None
    escalation_note: bytes | None
    reviewer: str | None
    note: bytes | None
    reviewed_at: int | None
    used_at: int | None
    # The rest comes from the held action.
    reason: bytes
    policy_digest: str
    ledger_seq: int

    @property
    def is_open(self) -> bool:
        return bool(_NEXT[self.review])

    def check_review(self, outcome: Outcome, reviewer: str, now: int) -> None:
        if outcome not in _NEXT[self.review]:
            raise Conflict(f"action {self.action_id} was already {self.review} by {self.reviewer}")
        if now >= self.expires_at or self.reviewer == COLLAPSE_REVIEWER:
            raise Conflict(f"the hold on action {self.action_id} has ended")
        if reviewer == self.escalated_by:
            raise Forbidden("you escalated this hold, so someone else must decide it")

    def apply(self, outcome: Outcome, reviewer: str, note: str | None, now: int) -> None:
        self.review, self.reviewer, self.reviewed_at = outcome, reviewer, now
        self.note = None if note is None else note.encode()
        if outcome == "escalated":
            self.escalated_by, self.escalation_note = reviewer, self.note
        if outcome != "rejected":
            self.expires_at = now + self.timeout

    def use(self, now: int) -> None:
        self.used_at = now
        self.end(now)

    def end(self, now: int) -> None:
        self.fingerprint, self.expires_at = None, min(now, self.expires_at)

"""A hold's states. This module does no I/O.

- A hold is *live*, and the same action joins it, until it expires or its release is used.
- It is *open* while `pending` or `escalated`. Only an open hold takes a review.
- It is escalated at most once, and then someone else must decide it.
- A release is used at most once: using it ends the hold's life. Until then it can be
  withdrawn, which makes it a rejection.
- A release satisfies only the rules that the hold recorded, since its reviewer saw no others.
- It satisfies a rule that reads a counter only while that counter is no higher than was shown.
"""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Literal

import msgspec
from msgspec import Struct

from vigil.errors import Conflict, Forbidden
from vigil.events.names import Outcome
from vigil.gate.policy.model import Objection
from vigil.gate.records.policies.versions import DEFAULT_NAME

Review = Literal["pending", Outcome]
Readings = Mapping[tuple[str | None, str], Decimal]  # These are found by policy and counter.

TIMEOUT_REVIEWER = "vigil:timeout"
COLLAPSE_REVIEWER = "vigil:collapse"
COLLAPSE_NOTE = "The agent was collapsed."

_Rule = tuple[str | None, str | None, bool]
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
    rules: bytes | None  # `encode_rules` makes this. It is None for a hold of format 1.
    readings: bytes | None  # `seal_readings` makes this.
    # These four come from the held action.
    rule: bytes | None
    reason: bytes
    policy_digest: str
    ledger_seq: int
    panel: bytes | None = None  # This is the JSON of a `Panel`, if any rule has a `review`.
    escalated_by: str | None = None
    escalation_note: bytes | None = None
    reviewer: str | None = None
    note: bytes | None = None
    reviewed_at: int | None = None
    used_at: int | None = None
    grant_ids: bytes | None = None  # This is a JSON list of the grants that allowed the call.

    @property
    def is_open(self) -> bool:
        return bool(_NEXT[self.review])

    @property
    def rule_ids(self) -> list[str]:
        if self.rules is None:
            return [] if self.rule is None else [self.rule.decode()]
        rules = msgspec.json.decode(self.rules, type=list[_Rule])
        return list(dict.fromkeys(rule for _, rule, _ in rules if rule))

    def check_review(self, outcome: Outcome, reviewer: str, now: int) -> None:
        if outcome not in _NEXT[self.review]:
            raise Conflict(f"action {self.action_id} was already {self.review} by {self.reviewer}")
        if now >= self.expires_at or self.reviewer == COLLAPSE_REVIEWER:
            raise Conflict(f"the hold on action {self.action_id} has ended")
        if reviewer == self.escalated_by:
            raise Forbidden("you escalated this hold, so someone else must decide it")

    def check_withdrawal(self, now: int) -> None:
        action = f"action {self.action_id}"
        if self.review != "released":
            raise Conflict(f"{action} is {self.review}, so it has no release to withdraw")
        if self.used_at is not None:
            raise Conflict(f"the release of {action} was already used, so the call may have run")
        if self.fingerprint is None or now >= self.expires_at:
            raise Conflict(f"the release of {action} has already ended unused")

    def apply(self, outcome: Outcome, reviewer: str, note: str | None, now: int) -> None:
        self.review, self.reviewer, self.reviewed_at = outcome, reviewer, now
        self.note = None if note is None else note.encode()
        if outcome == "escalated":
            self.escalated_by, self.escalation_note = reviewer, self.note
        if outcome != "rejected":
            self.expires_at = now + self.timeout

    def unseen(
        self, objections: Iterable[Objection], shown: Readings, *, reads_bii: bool
    ) -> list[Objection]:
        """Those whose rule the reviewer was not shown, or whose counters have since grown."""
        rules = msgspec.json.decode(self.rules or b"[]", type=set[_Rule])

        def was_seen(one: Objection) -> bool:
            if any(read.value > shown.get((one.policy, read.name), -1) for read in one.counters):
                return False
            if self.rules is not None:
                return _rule_of(one) in rules
            # A hold of format 1 names only its first rule. That stands for the others too if the
            # verdict cannot have changed since.
            named = None if self.rule is None else self.rule.decode()
            alike = one.policy_digest == self.policy_digest and not reads_bii
            return one.policy == DEFAULT_NAME and (alike or one.rule == named)

        return [one for one in objections if not was_seen(one)]

    def use(self, now: int) -> None:
        self.used_at = now
        self.end(now)

    def end(self, now: int) -> None:
        self.fingerprint, self.readings, self.expires_at = None, None, min(now, self.expires_at)


def encode_rules(objections: Iterable[Objection]) -> bytes:
    """Keeps nothing that quotes the call."""
    return msgspec.json.encode(list(dict.fromkeys(map(_rule_of, objections))))


def _rule_of(objection: Objection) -> _Rule:
    return objection.policy, objection.rule, objection.failed

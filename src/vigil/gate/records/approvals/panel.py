"""Says whose approvals a held call needs. This module does no I/O.

- Each review of each rule that held the call must be met, by that many different people.
- A rule without one needs a person with the scope `review`, so that a member cannot release it.
- The requester counts for nothing, and the owner only for a review that has `owner`.
- If the agent changes hands, both people are barred as its owner, and neither counts as it.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from vigil.db.sealing import Sealer
from vigil.gate.policy.model import OWNER, Objection, Quorum
from vigil.gate.records.approvals.approvers import Approver, handle_hash

# This stands for a `context.requester` that is no handle, and so might mean anyone.
UNREADABLE_REQUESTER = "\n"

_LONGEST_HANDLE = 256


class HoldingRule(Struct, frozen=True):
    policy: str | None
    rule: str | None  # This is None for the policy's default.


class Requirement(Struct, frozen=True):
    review: Quorum | None  # This is None for the rules that have none.
    rules: list[HoldingRule]

    @property
    def quorum(self) -> Quorum:
        return self.review or Quorum()


class Panel(Struct, frozen=True):
    requirements: list[Requirement]
    owners: frozenset[str | None]  # The agent has had these since the call was held.
    requester: bytes | None  # `handle_hash` makes this. It is empty for an unreadable one.

    @property
    def groups(self) -> set[str]:
        return {name for one in self.requirements for name in one.quorum.by} - {OWNER}

    @property
    def has_unreadable_requester(self) -> bool:
        return self.requester == b""

    def owned_by(self, owners: Iterable[str | None]) -> "Panel":
        return replace(self, owners=self.owners.union(owners))

    def names(self, who: Approver) -> bool:
        return any(self._names(one.quorum, who) for one in self.requirements)

    def accepts(self, review: Quorum | None, who: Approver) -> bool:
        if self.has_unreadable_requester or who.handle_hash == self.requester:
            return False
        if who.person in self.owners and not self._admits_owner(review):
            return False
        return self._names(review, who) if review and review.by else who.is_reviewer

    def counted(self, review: Quorum | None, approvers: Iterable[Approver]) -> set[str]:
        return {who.person for who in approvers if self.accepts(review, who)}

    def is_met(self, approvers: Sequence[Approver]) -> bool:
        return all(self._meets(one.review, approvers) for one in self.requirements)

    def satisfies(self, objection: Objection, approvers: Sequence[Approver]) -> bool:
        return all(self._meets(review, approvers) for review in objection.reviews or [None])

    def _meets(self, review: Quorum | None, approvers: Sequence[Approver]) -> bool:
        return len(self.counted(review, approvers)) >= (review.approvals if review else 1)

    def _names(self, review: Quorum, who: Approver) -> bool:
        return any(
            self.owners == {who.person} if name == OWNER else name in who.groups
            for name in review.by
        )

    def _admits_owner(self, review: Quorum | None) -> bool:
        if review:
            return OWNER in review.by
        reviews = [one.review for one in self.requirements if one.review]
        return not reviews or any(OWNER in one.by for one in reviews)


def requester_of(context: dict[str, Any]) -> str | None:
    given = context.get("requester")
    if given is None:
        return None
    if type(given) in (str, int) and len(handle := str(given).strip()) <= _LONGEST_HANDLE:
        return handle or None
    return UNREADABLE_REQUESTER


def new_panel(
    sealer: Sealer, objections: Iterable[Objection], owner: str | None, requester: str | None
) -> Panel:
    rules: dict[Quorum | None, dict[HoldingRule, None]] = {}
    for one in objections:
        for review in one.reviews or [None]:
            rules.setdefault(review, {})[HoldingRule(one.policy, one.rule)] = None
    hashed = None if requester is None else handle_hash(sealer, requester)
    return Panel(
        requirements=[Requirement(review, list(each)) for review, each in rules.items()],
        owners=frozenset([owner]),
        requester=b"" if requester == UNREADABLE_REQUESTER else hashed,
    )


def decode_panel(stored: bytes) -> Panel:
    return json.decode(stored, type=Panel)

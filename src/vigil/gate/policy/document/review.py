"""Checks a `review`. A blank is refused, since taking it as absent would let more people in."""

from typing import Any

from vigil.gate.policy.document.fields import given_fields
from vigil.gate.policy.model import OWNER, Mistake, Quorum

MAX_GROUPS = 20
MAX_APPROVALS = 10

_LONGEST_GROUP = 256


def check_review(holder: Any, *place: str | int) -> Quorum | None:
    """`holder` is the mapping of a rule, or of the whole policy."""
    if "review" not in holder:
        return None
    entry, place = holder["review"], (*place, "review")
    if not isinstance(entry, dict):
        raise Mistake("write it as in `review: {by: [finance], approvals: 2}`", *place)
    given_fields(entry, Quorum, *place)
    by = _groups(entry["by"], *place, "by") if "by" in entry else ()
    approvals = entry.get("approvals", 1)
    if type(approvals) is not int or not 1 <= approvals <= MAX_APPROVALS:
        message = f"approvals must be a whole number from 1 to {MAX_APPROVALS}"
        raise Mistake(message, *place, "approvals")
    if by == (OWNER,) and approvals > 1:
        message = f"an agent has one owner, who cannot give {approvals} approvals; add a group"
        raise Mistake(message, *place, "approvals")
    return Quorum(by, approvals)


def _groups(names: object, *place: str | int) -> tuple[str, ...]:
    if not isinstance(names, list) or not 0 < len(names) <= MAX_GROUPS:
        raise Mistake(
            f"by must be a list of 1 to {MAX_GROUPS} groups, as in `by: [finance, owner]`; "
            "leave it out to take any reviewer",
            *place,
        )
    for at, name in enumerate(names):
        if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_GROUP):
            message = f"a group is text of 1 to {_LONGEST_GROUP} characters; put it in quotes"
            raise Mistake(message, *place, at)
        if not name.isprintable() or name != name.strip():
            raise Mistake(f"the group {name[:64]!r} has an invisible character", *place, at)
    return tuple(sorted(set(names)))

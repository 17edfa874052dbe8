"""What a caller may do."""

from collections.abc import Iterable
from typing import Literal

Scope = Literal["read", "publish", "review", "admin", "agent", "policy", "member"]
# The scopes that a group can be mapped to.
PersonScope = Literal["member", "read", "review", "admin"]

_IMPLIED: dict[str, frozenset[Scope]] = {
    "read": frozenset({"read"}),
    "publish": frozenset({"publish"}),
    "review": frozenset({"read", "review"}),
    "admin": frozenset({"read", "publish", "review", "admin", "member"}),
    "agent": frozenset({"agent"}),
    "policy": frozenset({"policy"}),
    "member": frozenset({"member"}),
}


def implied_by(scopes: Iterable[str]) -> frozenset[Scope]:
    return frozenset(each for scope in scopes for each in _IMPLIED[scope])

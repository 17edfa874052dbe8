"""An earlier call, whether it is a recorded action, a line of a file or part of a transcript."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct

from vigil.errors import Invalid
from vigil.gate.policy.cel.conversions import instant
from vigil.gate.policy.document import UNNAMED_AGENT
from vigil.gate.policy.model import Status

Records = Iterator[tuple[str, Any]]  # Each call comes with its place, such as "line 3".


class _Objection(Struct):
    status: Status


class Record(Struct):
    tool: str
    args: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    agent_id: str = UNNAMED_AGENT
    gate_status: Status | None = None
    bii_before: Annotated[float, Meta(ge=0, le=1)] | None = None
    action_id: int | None = None
    rule: str | None = None
    objections: list[_Objection] | None = None
    # Only a policy that has counters or reads `now` looks at these.
    owner: Any = None
    now: Any = None
    created_at: Any = None
    used_at: Any = None

    @property
    def verdict(self) -> Status | None:
        """An `ask` is recorded as a hold if nobody could be asked, or if a grant covered it."""
        if {objection.status for objection in self.objections or ()} == {"ask"}:
            return "ask"
        return self.gate_status

    @property
    def can_be_replayed(self) -> bool:
        """False for a recorded action whose arguments are erased, or whose agent was collapsed."""
        collapsed = self.gate_status == "collapse" and self.rule is None
        return self.action_id is None or (self.args is not None and not collapsed)

    def times(self) -> tuple[int | None, int | None]:
        """When the call was made, and when its release was used."""
        made = _time("now", self.now) if self.now else _time("created_at", self.created_at)
        return made, _time("used_at", self.used_at)


def _time(field: str, text: object) -> int | None:
    try:
        return None if text is None else instant(str(text))
    except ValueError:
        raise Invalid(f"{field} must be a time such as 2031-05-06T09:30:00Z") from None

"""The gate's answer, and how a no is put to the model that asked."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from vigil.errors import Forbidden, Refusal


class Decision(NamedTuple):
    action_id: int
    allowed: bool
    gate_status: Literal["pass", "alert", "ask", "hold", "deny", "collapse"]
    review: Literal["pending", "escalated", "released", "rejected"] | None
    reason: str | None
    bii: float
    policy_digest: str | None
    ledger_seq: int
    expires_at: str | None

    def __bool__(self) -> bool:
        # A tuple is always true, which would make `if gate.check(...)` let everything run.
        return self.allowed

    @property
    def waiting(self) -> bool:
        """Whether a person has yet to decide."""
        return not self.allowed and self.review in ("pending", "escalated")

    @property
    def message(self) -> str:
        """What happened and what to do about it, for a model or a person."""
        # A reviewer's note or a rule's reason may ask for another way, and then it comes first.
        advice = (
            "It did not run. If that says what to do instead, do so. "
            "Otherwise, do not try to get the same effect in another way."
        )
        if self.allowed:
            verdict, advice = "allowed this call", ""
        elif self.gate_status == "collapse":
            verdict, advice = "has stopped this agent", "Nothing runs until an admin restores it."
        elif self.waiting:
            verdict = "held this call for review"
            advice = "It did not run. Call again with exactly the same arguments to keep waiting."
        elif self.gate_status == "ask":
            verdict, advice = "leaves this call to the user", "It may run only if they agree."
        elif self.review == "rejected":
            verdict = "rejected this call in review"
        else:
            verdict = "denied this call"
        reason = f": {self.reason.rstrip('.')}" if self.reason else ""
        return f"VIGIL {verdict} (action {self.action_id}){reason}. {advice}".rstrip()

    def enforce(self) -> "Decision":
        if not self.allowed:
            raise Blocked(self.message, self)
        return self


class Blocked(Forbidden):
    """The call must not run. `decision` is None when the gate could not decide."""

    code = "blocked"

    def __init__(self, message: str, decision: Decision | None = None) -> None:
        super().__init__(message)
        self.decision = decision

    @classmethod
    @contextmanager
    def on_failure(cls) -> Iterator[None]:
        """Turn whatever keeps the gate from deciding into a no."""
        try:
            yield
        except Blocked:
            raise
        except Exception as error:
            raise cls.unjudged(error if isinstance(error, Refusal) else repr(error)) from error

    @classmethod
    def unjudged(cls, cause: object) -> "Blocked":
        return cls(f"VIGIL could not judge this call, so it did not run: {cause}")

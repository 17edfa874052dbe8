"""One call under the lock, once its policies have ruled."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from vigil.gate.decisions.submission import Decision, Submission
from vigil.gate.policy import Ruling, Verdict
from vigil.gate.records.agent import Agent
from vigil.gate.records.approvals.panel import Panel, new_panel
from vigil.gate.records.objections import Objections, seal_objections
from vigil.gate.records.recording import record_decision
from vigil.gate.records.unit_of_work import UnitOfWork


class Case(Struct):
    work: UnitOfWork
    submission: Submission
    agent: Agent
    ruling: Ruling
    shadow_note: bytes | None = None

    @property
    def has_reviews(self) -> bool:
        return any(one.reviews for one in self.ruling.verdict.objections)

    def panel(self) -> Panel:
        """Who would have to approve the call as it is judged now."""
        submission, objections = self.submission, self.ruling.verdict.objections
        assert submission.assessed
        owner = submission.assessed.policies.owner
        return new_panel(self.work.tx.sealer, objections, owner, submission.requester)

    def record(self, verdict: Verdict, grant_ids: Sequence[int] = ()) -> Decision:
        """Records the call as a new action, with the ruling's verdict or one that replaces it."""
        submission, status, digest = self.submission, verdict.status, self.ruling.digest
        arguments = submission.arguments
        if status in ("ask", "hold"):
            objections = Objections(verdict.objections, submission.conversation)
            arguments = replace(
                arguments, objections=seal_objections(self.work.tx.sealer, objections)
            )
        action_id, seq, bii = record_decision(
            self.work,
            self.agent,
            submission.key.name,
            submission.tool,
            arguments,
            verdict,
            digest,
            grant_ids,
            self.shadow_note,
        )
        allowed = status in ("pass", "alert")
        return Decision(action_id, allowed, status, None, verdict.reason, bii, digest, seq, None)

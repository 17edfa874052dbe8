"""How far a hold's approvals have got, and what one more person could do about it."""

from msgspec import Struct

from vigil.errors import Conflict, Forbidden, Refusal
from vigil.gate.policy.model import OWNER
from vigil.gate.records.approvals.approvers import Approver, Roster
from vigil.gate.records.approvals.panel import Panel, Requirement

_UNREADABLE = "its `context.requester` is not a handle, so anyone may have asked for it"


class Progress(Struct):
    panel: Panel
    approvers: list[Approver]  # These are the givers of the approvals that stand.
    escalated_by: str | None

    def counts(self, who: Approver) -> bool:
        return any(self.panel.accepts(one.review, who) for one in self.panel.requirements)

    def is_completed_by(self, who: Approver) -> bool:
        return self.panel.is_met([*self.approvers, who])

    def refusal(self, who: Approver | None) -> Refusal | None:
        """Why their approval would not be taken. `who` is None for a caller who is no approver."""
        if who is None:
            return Forbidden(
                "only a person with the scope review or member can approve this hold; "
                "sign in as one, or use a key that was made with `person`"
            )
        if who.person == self.escalated_by:
            return Forbidden("you escalated this hold, so someone else must decide it")
        if not self.counts(who):
            return Forbidden(self._why_barred(who))
        adds = any(
            self.panel.counted(one.review, [who]) - self.panel.counted(one.review, self.approvers)
            for one in self.panel.requirements
        )
        if adds or self.is_completed_by(who):
            return None
        return Conflict("you have already approved this hold, and a person counts once")

    def why_unreleasable(self, roster: Roster) -> str | None:
        if self.panel.has_unreadable_requester:
            return f"Nobody could release this hold: {_UNREADABLE}."
        for one in self.panel.requirements:
            if (able := self._able(one, roster)) < one.quorum.approvals:
                return (
                    f"Nobody could release this hold: it needs {one.quorum}, and of the people "
                    f"who have signed in or have a key, {f'only {able}' if able else 'none'} "
                    "could approve it."
                )
        return None

    def _able(self, requirement: Requirement, roster: Roster) -> int:
        """Counts no further than the number that is needed."""
        able = set()
        for who in roster.candidates(requirement.quorum, self.panel.owners):
            if who.person != self.escalated_by and self.panel.accepts(requirement.review, who):
                able.add(who.person)
                if len(able) == requirement.quorum.approvals:
                    break
        return len(able)

    def _why_barred(self, who: Approver) -> str:
        panel = self.panel
        if panel.has_unreadable_requester:
            return f"nobody can approve this hold: {_UNREADABLE}"
        if who.handle_hash == panel.requester:
            return "you are this call's requester, so others must approve it"
        if who.person in panel.owners:
            if any(OWNER in one.quorum.by for one in panel.requirements):
                return "the agent has changed hands since this call, so no owner can approve it"
            return "you are or were this agent's owner, so others must approve its call"
        needed = ", and ".join(str(one.quorum) for one in panel.requirements)
        return f"this hold needs {needed}; you are not among them"

"""What a reviewer does with a hold: approves, rejects or escalates it, or withdraws its release."""

from msgspec import Struct

from vigil.db.tx import Tx
from vigil.errors import Conflict, Forbidden, Invalid
from vigil.events.names import Outcome
from vigil.fields import Note
from vigil.gate.records.actions import ActionView, get_action
from vigil.gate.records.approvals.approvers import as_approver
from vigil.gate.records.approvals.panel import Panel, decode_panel
from vigil.gate.records.approvals.progress import Progress
from vigil.gate.records.approvals.store import (
    Approval,
    add_approval,
    approvals_of,
    end_approvals,
    standing,
)
from vigil.gate.records.grants import add_grants, end_grants, note_review
from vigil.gate.records.hold import Hold
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.gate.reviews.grants import grant_duration, new_grants
from vigil.gate.reviews.outcomes import apply_outcome, save_holds
from vigil.orgs.keys import Key, lock_as
from vigil.orgs.owners import owner_of


class NewReview(Struct, forbid_unknown_fields=True):
    outcome: Outcome
    note: Note | None = None
    grant: str | None = None  # With a release, this is how long its `grant_offer` is to last.


class Withdrawal(Struct, forbid_unknown_fields=True):
    note: Note | None = None


def review(tx: Tx, key: Key, action_id: int, new: NewReview) -> ActionView:
    if new.grant is not None and new.outcome != "released":
        raise Invalid("grant: only a release can give one")
    duration = None if new.grant is None else grant_duration(new.grant)
    reviewing = _Reviewing(tx, key, action_id)
    reviewing.hold.check_review(new.outcome, reviewing.name, tx.now)
    if new.outcome == "released":
        reviewing.approve(new.note, duration)
    else:
        reviewing.decide(new.outcome, new.note)
    return get_action(tx, key, action_id)


def withdraw(tx: Tx, key: Key, action_id: int, note: str | None) -> ActionView:
    """The release is used under the same lock, so only one of the two can happen."""
    reviewing = _Reviewing(tx, key, action_id)
    reviewing.hold.check_withdrawal(tx.now)
    reviewing.decide("rejected", note, withdrawn_from=reviewing.hold.reviewer)
    end_grants(reviewing.work.head, reviewing.name, action_id=action_id)
    return get_action(tx, key, action_id)


class _Reviewing:
    """A hold under the lock, and a caller who may at least reject it."""

    def __init__(self, tx: Tx, key: Key, action_id: int) -> None:
        self.work, self._key = UnitOfWork(lock_as(tx, key)), key
        status = get_action(tx, key, action_id, arguments=False).gate_status
        holds = self.work.holds([action_id])
        if not holds:
            raise Conflict(
                f"action {action_id} was not held, so it takes no review: it got {status}"
            )
        [self.hold] = holds
        self._approver, self._panel = as_approver(tx.sealer, key), self._panel_of(self.hold)
        self.name = key.person if self._panel and key.person else key.name
        named = self._panel and self._approver and self._panel.names(self._approver)
        if not (named or "review" in key.effective_scopes):
            raise Forbidden("this hold does not name you, so deciding it needs the scope review")

    def approve(self, note: str | None, duration: int | None) -> None:
        """Releases the hold, unless its reviews ask for more people."""
        head, hold, panel, who = self.work.head, self.hold, self._panel, self._approver
        if panel is None:
            return self._release(note, duration)
        given = approvals_of(head.tx, head.org_id, [hold.action_id])[hold.action_id]
        progress = Progress(panel, standing(given), hold.escalated_by)
        if refusal := progress.refusal(who):
            raise refusal
        assert who
        if duration and not panel.is_met([who]):
            raise Invalid(
                "grant: you cannot release this call alone, so no grant is offered; "
                "approve it without one"
            )
        written = None if note is None else note.encode()
        add_approval(head, Approval(hold.action_id, self._key.id, who.person, written, head.tx.now))
        if progress.is_completed_by(who):
            people = {one.person for one in [*progress.approvers, who] if progress.counts(one)}
            return self._release(note, duration, approved_by=sorted(people))
        fields = {"by": self.name, "agent_id": hold.agent_id, "action_id": hold.action_id}
        head.append("action.approved", fields | {"key": self._key.name, "note": note})
        return None

    def decide(self, outcome: Outcome, note: str | None, **details: object) -> None:
        work, hold = self.work, self.hold
        if self._panel:
            details["key"] = self._key.name
        apply_outcome(work, hold, outcome, self.name, note, by_person=True, details=details)
        note_review(work.tx, hold.fingerprint, outcome)
        if self._panel and outcome == "escalated":  # They have left it to others.
            end_approvals(work.head, self.name, action_id=hold.action_id, person=self.name)
        save_holds(work, [hold])

    def _release(self, note: str | None, duration: int | None, **details: object) -> None:
        head = self.work.head
        grants = new_grants(head, self._key, self.hold, duration) if duration else []
        self.decide("released", note, **details)
        if grants:
            add_grants(head, grants)

    def _panel_of(self, hold: Hold) -> Panel | None:
        if hold.panel is None:
            return None
        owner = owner_of(self.work.tx, self.work.head.org_id, hold.agent_id)
        return decode_panel(hold.panel).owned_by([owner])

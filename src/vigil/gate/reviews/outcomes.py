"""Gives a hold its outcome, whether from a person, from the clock or from a collapse."""

from msgspec import Struct

from vigil.db.tx import Tx
from vigil.errors import Conflict, Invalid
from vigil.events.names import EventName, Outcome
from vigil.fields import Note
from vigil.gate.records.actions import ActionView, get_action
from vigil.gate.records.arguments import erase_decided
from vigil.gate.records.grants import add_grants, note_review
from vigil.gate.records.hold import Hold
from vigil.gate.records.recording import event_data
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.gate.reviews.grants import grant_duration, new_grants
from vigil.orgs.keys import Key, lock_as
from vigil.webhooks.outbox.event_log import emit

_EVENTS: dict[Outcome, EventName] = {
    "released": "review.released",
    "rejected": "review.rejected",
    "escalated": "review.escalated",
}


class NewReview(Struct, forbid_unknown_fields=True):
    outcome: Outcome
    note: Note | None = None
    grant: str | None = None  # With a release, this is how long its `grant_offer` is to last.


class HoldDecided(Struct):
    """Tells the requests that wait on the hold, once its outcome is committed."""

    org_id: int
    action_id: int


def review(tx: Tx, key: Key, action_id: int, new: NewReview) -> ActionView:
    if new.grant is not None and new.outcome != "released":
        raise Invalid("grant: only a release can give one")
    duration = None if new.grant is None else grant_duration(new.grant)
    work = UnitOfWork(lock_as(tx, key))
    holds = work.holds([action_id])
    if not holds:
        status = get_action(tx, key, action_id).gate_status
        raise Conflict(f"action {action_id} was not held, so it takes no review: it got {status}")
    [hold] = holds
    hold.check_review(new.outcome, key.name, tx.now)
    grants = new_grants(work.head, key, hold, duration) if duration else []
    apply_outcome(work, hold, new.outcome, key.name, new.note, by_person=True)
    note_review(tx, hold.fingerprint, new.outcome)
    if grants:
        add_grants(work.head, grants)
    save_holds(work, holds)
    return get_action(tx, key, action_id)


def apply_outcome(
    work: UnitOfWork,
    hold: Hold,
    outcome: Outcome,
    reviewer: str,
    note: str | None,
    *,
    by_person: bool = False,
) -> None:
    agent, now = work.agent(hold.agent_id), work.now
    hold.apply(outcome, reviewer, note, now)
    counts_against = by_person and outcome == "rejected"
    if counts_against:
        agent.score = agent.score.after_rejection(now)
    if not hold.is_open:
        agent.open_holds -= 1
        work.tx.notify(HoldDecided(work.head.org_id, hold.action_id))
    data = event_data(agent, hold.action_id, "hold", agent.score.bii(now), note, hold.policy_digest)
    data |= {"outcome": outcome, "reviewer": reviewer}
    fields = {"by": reviewer, "agent_id": agent.id, "action_id": hold.action_id}
    emit(work.head, _EVENTS[outcome], data, "action.reviewed", fields, rules=hold.rule_ids)
    if counts_against:
        work.note_score_change(agent, "rejection", hold.action_id)
    work.changed(agent, hold)


def save_holds(work: UnitOfWork, holds: list[Hold]) -> None:
    work.save()
    decided = [hold.action_id for hold in holds if not hold.is_open]
    erase_decided(work.tx, work.head.org_id, decided)

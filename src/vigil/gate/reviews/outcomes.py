"""Gives a hold its outcome, whether from a person, from the clock or from a collapse."""

from collections.abc import Mapping

from msgspec import Struct

from vigil.events.names import EventName, Outcome
from vigil.gate.records.arguments import erase_decided
from vigil.gate.records.hold import Hold
from vigil.gate.records.recording import event_data
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.webhooks.outbox.event_log import emit

_EVENTS: dict[Outcome, EventName] = {
    "released": "review.released",
    "rejected": "review.rejected",
    "escalated": "review.escalated",
}


class HoldDecided(Struct):
    """Tells the requests that wait on the hold, once its outcome is committed."""

    org_id: int
    action_id: int


def apply_outcome(
    work: UnitOfWork,
    hold: Hold,
    outcome: Outcome,
    reviewer: str,
    note: str | None,
    *,
    by_person: bool = False,
    details: Mapping[str, object] = {},
) -> None:
    """`details` go into the ledger's entry, and not into the event."""
    agent, now, was_open = work.agent(hold.agent_id), work.now, hold.is_open
    hold.apply(outcome, reviewer, note, now)
    counts_against = by_person and outcome == "rejected"
    if counts_against:
        agent.score = agent.score.after_rejection(now)
    if was_open and not hold.is_open:
        agent.open_holds -= 1
        work.tx.notify(HoldDecided(work.head.org_id, hold.action_id))
    data = event_data(agent, hold.action_id, "hold", agent.score.bii(now), note, hold.policy_digest)
    data |= {"outcome": outcome, "reviewer": reviewer}
    fields = {"by": reviewer, "agent_id": agent.id, "action_id": hold.action_id, **details}
    emit(work.head, _EVENTS[outcome], data, "action.reviewed", fields, rules=hold.rule_ids)
    if counts_against:
        work.note_score_change(agent, "rejection", hold.action_id)
    work.changed(agent, hold)


def save_holds(work: UnitOfWork, holds: list[Hold]) -> None:
    work.save()
    decided = [hold.action_id for hold in holds if not hold.is_open]
    erase_decided(work.tx, work.head.org_id, decided)

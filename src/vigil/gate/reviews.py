"""Verdicts on holds: by a person, by the clock, or by a collapse."""

from msgspec import Struct

from vigil.db.tx import Tx
from vigil.errors import Conflict
from vigil.fields import Note
from vigil.gate.actions import ActionView, get_action
from vigil.gate.arguments import erase_decided
from vigil.gate.docket import Agent, Docket
from vigil.gate.hold import COLLAPSE_REVIEWER, TIMEOUT_REVIEWER, Hold, Outcome
from vigil.gate.record import event_data
from vigil.ledger.store import Head, lock
from vigil.orgs.keys import Key, lock_as
from vigil.times import format_duration
from vigil.webhooks.events import emit
from vigil.webhooks.names import EventName

_EXPIRED_AT_ONCE = 1000
_COLLAPSE_NOTE = "The agent was collapsed."
_EVENTS: dict[Outcome, EventName] = {
    "released": "review.released",
    "rejected": "review.rejected",
    "escalated": "review.escalated",
}


class NewReview(Struct, forbid_unknown_fields=True):
    outcome: Outcome
    note: Note | None = None


class HoldDecided(Struct):
    """A notice, for requests that wait on the hold."""

    org_id: int
    action_id: int


def review(tx: Tx, key: Key, action_id: int, verdict: NewReview) -> ActionView:
    docket = Docket(lock_as(tx, key))
    holds = docket.holds([action_id])
    if not holds:
        status = get_action(tx, key, action_id).gate_status
        raise Conflict(f"action {action_id} was not held, so it takes no review: it got {status}")
    holds[0].check_verdict(verdict.outcome, key.name, tx.now)
    _decide(docket, holds[0], verdict.outcome, key.name, verdict.note, by_person=True)
    _finish(docket, holds)
    return get_action(tx, key, action_id)


def expire(docket: Docket, holds: list[Hold]) -> None:
    """Ends those whose time is up, as far as the commit has room."""
    ended = []
    for hold in holds:
        if hold.fingerprint is None or docket.now < hold.expires_at:
            continue
        if hold.is_open and hold.reviewer == COLLAPSE_REVIEWER:
            _decide(docket, hold, "rejected", COLLAPSE_REVIEWER, _COLLAPSE_NOTE)
        elif hold.is_open:
            note = f"Nobody decided within {format_duration(hold.timeout)}."
            _decide(docket, hold, "rejected", TIMEOUT_REVIEWER, note)
        hold.end(docket.now)
        docket.changed(hold)
        ended.append(hold)
        if docket.tx.full:
            break
    if ended:
        _finish(docket, ended)


def shut_down(docket: Docket, agent: Agent) -> None:
    """Collapses the agent: rejects its open holds and voids its unused releases."""
    agent.collapsed_at = docket.now
    agent.collapses += 1
    holds = docket.holds_that_could_run(agent)
    voided = [hold.action_id for hold in holds if not hold.is_open]
    for hold in holds:
        if not hold.is_open:
            hold.end(docket.now)
        elif docket.tx.full:  # too many deliveries for one commit: `expire` announces the rest
            hold.reviewer, hold.expires_at = COLLAPSE_REVIEWER, docket.now
        else:
            _decide(docket, hold, "rejected", COLLAPSE_REVIEWER, _COLLAPSE_NOTE)
    if voided:
        fields = {"by": COLLAPSE_REVIEWER, "agent_id": agent.id, "action_ids": voided}
        docket.head.append("releases.voided", fields)
    docket.changed(agent, *holds)
    _finish(docket, holds)


def void_releases(head: Head) -> list[int]:
    """Ends every unused release of the org, and returns their actions' ids."""
    voided = head.tx.all(
        "UPDATE holds SET fingerprint = NULL, expires_at = ? WHERE org_id = ? "
        "AND review = 'released' AND fingerprint IS NOT NULL RETURNING action_id",
        head.tx.now,
        head.org_id,
    )
    return sorted(action_id for (action_id,) in voided)


def orgs_with_expired_holds(tx: Tx) -> list[tuple[int]]:
    return tx.all(
        "SELECT id FROM orgs WHERE (SELECT min(expires_at) FROM holds "
        "WHERE org_id = orgs.id AND fingerprint IS NOT NULL) <= ?",
        tx.now,
    )


def expire_holds(tx: Tx, org_id: int) -> bool:
    """True if more may be left."""
    docket = Docket(lock(tx, org_id))
    expired = tx.all(
        "SELECT action_id FROM holds WHERE org_id = ? AND fingerprint IS NOT NULL "
        "AND expires_at <= ? ORDER BY expires_at LIMIT ?",
        *(org_id, docket.now, _EXPIRED_AT_ONCE),
    )
    holds = docket.holds(action_id for (action_id,) in expired)
    docket.load_agents(hold.agent_id for hold in holds)
    expire(docket, sorted(holds, key=lambda hold: hold.action_id))
    return tx.full or len(expired) == _EXPIRED_AT_ONCE


def _decide(
    docket: Docket,
    hold: Hold,
    outcome: Outcome,
    reviewer: str,
    note: str | None,
    *,
    by_person: bool = False,
) -> None:
    agent, now = docket.agent(hold.agent_id), docket.now
    hold.apply(outcome, reviewer, note, now)
    counts_against = by_person and outcome == "rejected"
    if counts_against:
        agent.score = agent.score.after_rejection(now)
    if not hold.is_open:
        agent.open_holds -= 1
        docket.tx.notify(HoldDecided(docket.head.org_id, hold.action_id))
    data = event_data(agent, hold.action_id, "hold", agent.score.bii(now), note, hold.policy_digest)
    data |= {"outcome": outcome, "reviewer": reviewer}
    fields = {"by": reviewer, "agent_id": agent.id, "action_id": hold.action_id}
    emit(docket.head, _EVENTS[outcome], data, "action.reviewed", fields)
    if counts_against:
        docket.mark(agent, "rejection", hold.action_id)
    docket.changed(agent, hold)


def _finish(docket: Docket, holds: list[Hold]) -> None:
    docket.save()
    decided = [hold.action_id for hold in holds if not hold.is_open]
    erase_decided(docket.tx, docket.head.org_id, decided)

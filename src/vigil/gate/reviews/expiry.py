"""Ends holds and releases whose time is up."""

from vigil.db.tx import Tx
from vigil.gate.records.hold import COLLAPSE_NOTE, COLLAPSE_REVIEWER, TIMEOUT_REVIEWER, Hold
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.gate.reviews.outcomes import apply_outcome, save_holds
from vigil.ledger.store import Head, lock
from vigil.times import format_duration

_EXPIRED_AT_ONCE = 1000


def expire(work: UnitOfWork, holds: list[Hold]) -> None:
    """Ends the holds whose time is up, as far as the commit has room."""
    ended = []
    for hold in holds:
        if hold.fingerprint is None or work.now < hold.expires_at:
            continue
        if hold.is_open and hold.reviewer == COLLAPSE_REVIEWER:
            apply_outcome(work, hold, "rejected", COLLAPSE_REVIEWER, COLLAPSE_NOTE)
        elif hold.is_open:
            note = f"Nobody decided within {format_duration(hold.timeout)}."
            apply_outcome(work, hold, "rejected", TIMEOUT_REVIEWER, note)
        hold.end(work.now)
        work.changed(hold)
        ended.append(hold)
        if work.tx.full:
            break
    if ended:
        save_holds(work, ended)


def orgs_with_expired_holds(tx: Tx) -> list[tuple[int]]:
    return tx.all(
        "SELECT id FROM orgs WHERE (SELECT min(expires_at) FROM holds "
        "WHERE org_id = orgs.id AND fingerprint IS NOT NULL) <= ?",
        tx.now,
    )


def expire_holds(tx: Tx, org_id: int) -> bool:
    """True if more may be left."""
    work = UnitOfWork(lock(tx, org_id))
    expired = tx.all(
        "SELECT action_id FROM holds WHERE org_id = ? AND fingerprint IS NOT NULL "
        "AND expires_at <= ? ORDER BY expires_at LIMIT ?",
        *(org_id, work.now, _EXPIRED_AT_ONCE),
    )
    holds = work.holds(action_id for (action_id,) in expired)
    work.load_agents(hold.agent_id for hold in holds)
    expire(work, sorted(holds, key=lambda hold: hold.action_id))
    return tx.full or len(expired) == _EXPIRED_AT_ONCE


def void_releases(head: Head) -> list[int]:
    """Ends every unused release of the org, and returns their actions' ids."""
    voided = head.tx.all(
        "UPDATE holds SET fingerprint = NULL, readings = NULL, expires_at = ? WHERE org_id = ? "
        "AND review = 'released' AND fingerprint IS NOT NULL RETURNING action_id",
        head.tx.now,
        head.org_id,
    )
    return sorted(action_id for (action_id,) in voided)

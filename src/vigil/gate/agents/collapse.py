"""Stops an agent, by a rule or on an admin's order, and restores it."""

from msgspec import Struct

from vigil.db.tx import Tx
from vigil.fields import Note
from vigil.gate.agents.views import AgentDetail, get_agent, unknown_agent
from vigil.gate.policy import NO_POLICY, Verdict, arguments_text
from vigil.gate.records.agent import Agent
from vigil.gate.records.arguments import seal_arguments
from vigil.gate.records.grants import end_grants
from vigil.gate.records.hold import COLLAPSE_NOTE, COLLAPSE_REVIEWER
from vigil.gate.records.policies.versions import DEFAULT_NAME, policies_in_force
from vigil.gate.records.recording import record_decision
from vigil.gate.records.score import Score
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.gate.reviews.outcomes import apply_outcome, save_holds
from vigil.ledger.store import Head
from vigil.orgs.keys import ANY_AGENT, Key, lock_as

_COLLAPSE_TOOL = "vigil:collapse"


class AgentNote(Struct, forbid_unknown_fields=True):
    note: Note | None = None


def collapse_agent(tx: Tx, key: Key, agent_id: str, note: str | None) -> AgentDetail:
    work = UnitOfWork(lock_as(tx, key))
    agent = work.agent(agent_id)
    # A mistyped id must not look like a stopped agent, but one that has yet to act can be stopped.
    if agent.first_action_id is None and not tx.one(
        "SELECT 1 FROM api_keys WHERE org_id = ? AND agent_id IN (?, ?)",
        *(key.org_id, agent_id, ANY_AGENT),
    ):
        raise unknown_agent(agent_id)
    if agent.collapsed_at is None:
        order_collapse(
            work, agent, key.name, f"Collapsed by {key.name}{f': {note}' if note else '.'}"
        )
    return get_agent(tx, key, agent_id)


def restore_agent(tx: Tx, key: Key, agent_id: str, note: str | None) -> AgentDetail:
    work = UnitOfWork(lock_as(tx, key))
    agent = work.agent(agent_id)
    if agent.first_action_id is None:
        raise unknown_agent(agent_id)
    agent.collapsed_at, agent.score = None, Score()
    work.head.append("agent.restored", {"by": key.name, "agent_id": agent_id, "note": note})
    work.note_score_change(agent, "restore", None)
    work.save()
    return get_agent(tx, key, agent_id)


def order_collapse(work: UnitOfWork, agent: Agent, by: str, reason: str) -> None:
    """No call caused this collapse, so it is recorded as an action of its own."""
    arguments = seal_arguments(work.tx.sealer, arguments_text({}, {}))
    verdict, digest = Verdict("collapse", None, reason), collapsed_digest(work.head)
    record_decision(work, agent, by, _COLLAPSE_TOOL, arguments, verdict, digest)
    collapse(work, agent)


def collapsed_digest(head: Head) -> str:
    """No policy decides for a collapsed agent, so its actions name the default one."""
    policy = head.cached(policies_in_force).get(DEFAULT_NAME)
    return policy.digest if policy and policy.mode == "enforce" else NO_POLICY.digest


def collapse(work: UnitOfWork, agent: Agent) -> None:
    """Collapses the agent: rejects its open holds, voids its unused releases, ends its grants."""
    agent.collapsed_at = work.now
    agent.collapses += 1
    holds = work.holds_that_could_run(agent)
    voided = [hold.action_id for hold in holds if not hold.is_open]
    for hold in holds:
        if not hold.is_open:
            hold.end(work.now)
        elif work.tx.full:  # This commit has enough deliveries, so `expire` rejects the rest.
            hold.reviewer, hold.expires_at = COLLAPSE_REVIEWER, work.now
        else:
            apply_outcome(work, hold, "rejected", COLLAPSE_REVIEWER, COLLAPSE_NOTE)
    if voided:
        fields = {"by": COLLAPSE_REVIEWER, "agent_id": agent.id, "action_ids": voided}
        work.head.append("releases.voided", fields)
    end_grants(work.head, COLLAPSE_REVIEWER, agent_id=agent.id)
    work.changed(agent, *holds)
    save_holds(work, holds)

"""Puts a decision on the record: its action, its ledger entry, its event and the agent's score."""

from collections.abc import Sequence
from typing import Any

from vigil.db.engine import insert_into
from vigil.events.names import EventName
from vigil.events.shapes import GATE_FIELDS
from vigil.gate.policy import Verdict
from vigil.gate.records.agent import Agent
from vigil.gate.records.arguments import Arguments
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.webhooks.outbox.event_log import emit

_EVENTS: dict[str, EventName] = {
    "alert": "gate.alert",
    "ask": "gate.alert",
    "deny": "gate.alert",
    "hold": "gate.hold",
    "collapse": "gate.collapse",
}
_ADD_ACTION = insert_into(
    "actions",
    "org_id bigint, id bigint, agent_id text, tool text, gate_status text, rule bytea, "
    "reason bytea, bii_before float8, bii float8, policy_digest text, ledger_seq bigint, "
    "created_at bigint, arguments bytea, objections bytea, conversation bytea, shadow_note bytea",
)


def event_data(
    agent: Agent, action_id: int, status: str, bii: float, reason: str | None, digest: str
) -> dict[str, Any]:
    """Returns the fields of a gate event. `emit` fills in `event_id` and `ledger_seq`."""
    known = {"gate_status": status, "bii": bii, "reason": reason, "policy_digest": digest}
    return {**GATE_FIELDS, "agent_id": agent.id, "action_id": action_id, **known}


def _rules_behind(verdict: Verdict) -> list[str]:
    """Judging stops early at a refusal, so only its deciding rule is sure to be known."""
    waiting = verdict.objections if verdict.status in ("ask", "hold") else ()
    return [rule for rule in dict.fromkeys([verdict.rule, *(one.rule for one in waiting)]) if rule]


def record_decision(
    work: UnitOfWork,
    agent: Agent,
    by: str,
    tool: str,
    arguments: Arguments,
    verdict: Verdict,
    digest: str,
    grant_ids: Sequence[int] = (),
    shadow_note: bytes | None = None,
) -> tuple[int, int, float]:
    """Returns the action's id, its ledger entry's number, and the score after it.

    A call that `grant_ids` allow needs nobody's attention, so it has no event.
    """
    head, now, status = work.head, work.now, verdict.status
    action_id = head.last_action_id = head.last_action_id + 1
    if agent.first_action_id is None:
        agent.first_action_id = action_id
        work.changed(agent)
    bii = bii_before = agent.score.bii(now)
    counts_against = status in ("alert", "deny")
    if counts_against:
        agent.score = agent.score.after_alert(now)
        bii = agent.score.bii(now)
    entry = {
        "by": by,
        "agent_id": agent.id,
        "action_id": action_id,
        "tool": tool,
        "args_sha256": arguments.salted_hash,
        "gate_status": status,
        "rule": verdict.rule,
    }
    if grant_ids:
        head.append(
            "grant.used", entry | {"bii": bii, "policy_digest": digest, "grant_ids": grant_ids}
        )
    elif status == "pass" or agent.collapsed_at is not None:
        head.append("action.decided", entry | {"bii": bii, "policy_digest": digest})
    else:
        data = event_data(agent, action_id, status, bii, verdict.reason, digest)
        emit(head, _EVENTS[status], data, "action.decided", entry, rules=_rules_behind(verdict))
        if status not in ("ask", "hold"):
            work.note_score_change(agent, status, action_id)
    work.note_action(status, verdict.rule)
    rule = None if verdict.rule is None else verdict.rule.encode()
    action = (action_id, agent.id, tool, status, rule, verdict.reason.encode(), bii_before, bii)
    sealed = (arguments.sealed, arguments.objections, arguments.conversation)
    work.tx.defer(_ADD_ACTION, (head.org_id, *action, digest, head.size, now, *sealed, shadow_note))
    work.tx.load += (len(arguments.sealed or b"") + len(arguments.objections or b"")) // 1024
    return action_id, head.size, bii

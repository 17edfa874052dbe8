"""Agents: their state, their score and what lies behind it; collapse and restore by an admin."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.fields import Note
from vigil.gate.arguments import seal_arguments
from vigil.gate.docket import AGENT_COLUMNS, Agent, Docket, agent_of
from vigil.gate.policies import current_digest
from vigil.gate.policy import Verdict, arguments_text
from vigil.gate.record import record_decision
from vigil.gate.reviews import shut_down
from vigil.gate.score import Score
from vigil.orgs.keys import ANY_AGENT, Key, lock_as
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time

_COLLAPSE_TOOL = "vigil:collapse"
_SHOWN_ENTRIES = 100


class AgentNote(Struct, forbid_unknown_fields=True):
    note: Note | None = None


class AgentView(Struct):
    agent_id: str
    state: Literal["active", "collapsed"]
    bii: float
    open_holds: int
    collapsed_at: str | None


class Mark(Struct):
    ledger_seq: int
    action_id: int | None
    kind: Literal["alert", "deny", "rejection", "collapse", "restore"]
    created_at: str
    bii: float  # just after it


class AgentDetail(AgentView):
    entries: list[Mark]  # the newest that moved its score or state


def collapse_agent(tx: Tx, key: Key, agent_id: str, note: str | None) -> AgentDetail:
    docket = Docket(lock_as(tx, key))
    agent = docket.agent(agent_id)
    # A mistyped id must not look like a stopped agent, but one that has yet to act can be stopped.
    if agent.first_action_id is None and not tx.one(
        "SELECT 1 FROM api_keys WHERE org_id = ? AND agent_id IN (?, ?)",
        *(key.org_id, agent_id, ANY_AGENT),
    ):
        raise _unknown(agent_id)
    if agent.collapsed_at is None:
        verdict = Verdict(
            "collapse", None, f"Collapsed by {key.name}{f': {note}' if note else '.'}"
        )
        arguments = seal_arguments(tx.sealer, arguments_text({}, {}))
        digest = docket.head.cached(current_digest)
        record_decision(docket, agent, key.name, _COLLAPSE_TOOL, arguments, verdict, digest)
        shut_down(docket, agent)
    return get_agent(tx, key.org_id, agent_id)


def restore_agent(tx: Tx, key: Key, agent_id: str, note: str | None) -> AgentDetail:
    docket = Docket(lock_as(tx, key))
    agent = docket.agent(agent_id)
    if agent.first_action_id is None:
        raise _unknown(agent_id)
    agent.collapsed_at, agent.score = None, Score()
    docket.head.append("agent.restored", {"by": key.name, "agent_id": agent_id, "note": note})
    docket.mark(agent, "restore", None)
    docket.save()
    return get_agent(tx, key.org_id, agent_id)


def get_agent(tx: Tx, org_id: int, agent_id: str) -> AgentDetail:
    row = tx.one(
        f"SELECT {AGENT_COLUMNS} FROM agents WHERE id = ? AND org_id = ?", agent_id, org_id
    )
    if row is None:
        raise _unknown(agent_id)
    marks = tx.all(
        "SELECT ledger_seq, action_id, kind, created_at, bii FROM marks "
        "WHERE org_id = ? AND agent_id = ? ORDER BY ledger_seq DESC LIMIT ?",
        *(org_id, agent_id, _SHOWN_ENTRIES),
    )
    entries = [Mark(seq, id_, kind, format_time(at), bii) for seq, id_, kind, at, bii in marks]
    return AgentDetail(**asdict(_view(tx, agent_of(row))), entries=entries)


def list_agents(tx: Tx, org_id: int, query: PageQuery) -> Page[AgentView]:
    rows = tx.all(
        f"SELECT {AGENT_COLUMNS} FROM agents WHERE org_id = ? AND first_action_id < ? "
        "ORDER BY first_action_id DESC LIMIT ?",
        *(org_id, query.before, query.limit + 1),
    )
    views = [_view(tx, agent_of(row)) for row in rows]
    return page_of(views, [row[1] for row in rows], query.limit)


def _view(tx: Tx, agent: Agent) -> AgentView:
    return AgentView(
        agent_id=agent.id,
        state="active" if agent.collapsed_at is None else "collapsed",
        bii=agent.score.bii(tx.now),
        open_holds=agent.open_holds,
        collapsed_at=format_optional_time(agent.collapsed_at),
    )


def _unknown(agent_id: str) -> NotFound:
    return NotFound(f"no agent named {agent_id!r} has acted here")

"""Shows agents: their state, their score and the ledger entries behind it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.gate.records.agent import Agent
from vigil.orgs.keys import agent_owners
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time

_SHOWN_ENTRIES = 100


class AgentView(Struct):
    agent_id: str
    owner: str | None  # This is the person of its keys.
    state: Literal["active", "collapsed"]
    bii: float
    open_holds: int
    collapsed_at: str | None


class ScoreChange(Struct):
    ledger_seq: int
    action_id: int | None
    kind: Literal["alert", "deny", "rejection", "collapse", "restore"]
    created_at: str
    bii: float  # This is the score just after the change.


class AgentDetail(AgentView):
    entries: list[ScoreChange]  # These are the newest.


def get_agent(tx: Tx, org_id: int, agent_id: str) -> AgentDetail:
    row = tx.one(
        f"SELECT {columns_of(Agent)} FROM agents WHERE id = ? AND org_id = ?", agent_id, org_id
    )
    if row is None:
        raise unknown_agent(agent_id)
    changes = tx.all(
        "SELECT ledger_seq, action_id, kind, created_at, bii FROM marks "
        "WHERE org_id = ? AND agent_id = ? ORDER BY ledger_seq DESC LIMIT ?",
        *(org_id, agent_id, _SHOWN_ENTRIES),
    )
    entries = [
        ScoreChange(seq, id_, kind, format_time(at), bii) for seq, id_, kind, at, bii in changes
    ]
    return AgentDetail(**asdict(_view(tx, Agent(*row), agent_owners(tx, org_id))), entries=entries)


def list_agents(tx: Tx, org_id: int, query: PageQuery) -> Page[AgentView]:
    rows = tx.all(
        f"SELECT {columns_of(Agent)} FROM agents WHERE org_id = ? AND first_action_id < ? "
        "ORDER BY first_action_id DESC LIMIT ?",
        *(org_id, query.before, query.limit + 1),
    )
    agents = [Agent(*row) for row in rows]
    places = [agent.first_action_id or 0 for agent in agents]
    owners = agent_owners(tx, org_id)
    return page_of([_view(tx, agent, owners) for agent in agents], places, query.limit)


def _view(tx: Tx, agent: Agent, owners: dict[str, str]) -> AgentView:
    return AgentView(
        agent_id=agent.id,
        owner=owners.get(agent.id),
        state="active" if agent.collapsed_at is None else "collapsed",
        bii=agent.score.bii(tx.now),
        open_holds=agent.open_holds,
        collapsed_at=format_optional_time(agent.collapsed_at),
    )


def unknown_agent(agent_id: str) -> NotFound:
    return NotFound(f"no agent named {agent_id!r} has acted here")

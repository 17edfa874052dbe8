"""Shows agents: their state, their score and the ledger entries behind it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.gate.records.agent import Agent
from vigil.orgs.keys import Key
from vigil.orgs.owners import owned_by
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time

_SHOWN_ENTRIES = 100
_OWNER = "(SELECT person FROM owners WHERE agent_id = id AND owners.org_id = agents.org_id)"


class AgentView(Struct):
    agent_id: str
    owner: str | None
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


def get_agent(tx: Tx, key: Key, agent_id: str) -> AgentDetail:
    found = _visible(tx, key, "id = ?", agent_id)
    if not found:
        raise unknown_agent(agent_id)
    changes = tx.all(
        "SELECT ledger_seq, action_id, kind, created_at, bii FROM marks "
        "WHERE org_id = ? AND agent_id = ? ORDER BY ledger_seq DESC LIMIT ?",
        *(key.org_id, agent_id, _SHOWN_ENTRIES),
    )
    entries = [
        ScoreChange(seq, id_, kind, format_time(at), bii) for seq, id_, kind, at, bii in changes
    ]
    return AgentDetail(**asdict(_view(tx, *found[0])), entries=entries)


def list_agents(tx: Tx, key: Key, query: PageQuery) -> Page[AgentView]:
    condition = "first_action_id < ? ORDER BY first_action_id DESC LIMIT ?"
    found = _visible(tx, key, condition, query.before, query.limit + 1)
    places = [agent.first_action_id or 0 for agent, _ in found]
    return page_of([_view(tx, agent, owner) for agent, owner in found], places, query.limit)


def _visible(tx: Tx, key: Key, condition: str, *params: object) -> list[tuple[Agent, str | None]]:
    """The agents that meet the condition and that the caller may see, each with its owner."""
    if key.sees_only_its_own:
        condition, params = f"{owned_by('id')} AND {condition}", (key.org_id, key.person, *params)
    sql = f"SELECT {_OWNER}, {columns_of(Agent)} FROM agents WHERE org_id = ? AND {condition}"
    return [(Agent(*row), owner) for owner, *row in tx.all(sql, key.org_id, *params)]


def _view(tx: Tx, agent: Agent, owner: str | None) -> AgentView:
    return AgentView(
        agent_id=agent.id,
        owner=owner,
        state="active" if agent.collapsed_at is None else "collapsed",
        bii=agent.score.bii(tx.now),
        open_holds=agent.open_holds,
        collapsed_at=format_optional_time(agent.collapsed_at),
    )


def unknown_agent(agent_id: str) -> NotFound:
    return NotFound(f"no agent named {agent_id!r} has acted here")

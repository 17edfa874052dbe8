"""The agents and holds that one commit works on: read in bulk, changed in memory, saved in bulk."""

from collections.abc import Iterable
from itertools import starmap

from msgspec import Struct

from vigil.db.engine import Bulk, Params, Row, insert_into, upsert_into
from vigil.db.rows import columns_of
from vigil.gate.policy import Status
from vigil.gate.records.agent import Agent
from vigil.gate.records.hold import Hold
from vigil.ledger.store import Head

_SELECT_HOLDS = (
    f"SELECT {columns_of(Hold, agent_id='holds.agent_id')} FROM holds "
    "JOIN actions ON actions.org_id = holds.org_id AND actions.id = action_id"
)
# The `+ 0` keeps the planner on the index of ids, and off a scan of all the org's agents.
_READ_AGENTS = Bulk(
    "id text",
    f"SELECT {columns_of(Agent)} FROM agents WHERE id IN (SELECT id FROM batch) AND org_id + 0 = ?",
)
_READ_CALLERS = Bulk(
    "agent_id text, wanted bytea",
    "SELECT (SELECT fingerprint FROM holds WHERE fingerprint = wanted LIMIT 1), "
    f"{columns_of(Agent)} FROM batch LEFT JOIN agents ON id = agent_id AND org_id = ?",
)
_READ_LIVE_HOLDS = Bulk(
    "fingerprint bytea", f"{_SELECT_HOLDS} WHERE fingerprint IN (SELECT fingerprint FROM batch)"
)
_READ_HOLDS = Bulk(
    "id bigint", f"{_SELECT_HOLDS} WHERE action_id IN (SELECT id FROM batch) AND holds.org_id = ?"
)
_SAVE_AGENT = upsert_into(
    "agents",
    "org_id bigint, id text, first_action_id bigint, alerts float8, rejections float8, "
    "scored_at bigint, open_holds bigint, collapses bigint, collapsed_at bigint",
    key="id, org_id",
)
_SAVE_HOLD = upsert_into(
    "holds",
    "org_id bigint, action_id bigint, agent_id text, fingerprint bytea, review text, "
    "timeout bigint, expires_at bigint, escalated_by text, escalation_note bytea, reviewer text, "
    "note bytea, reviewed_at bigint, used_at bigint, rules bytea, readings bytea, "
    "grant_ids bytea, panel bytea",
    key="org_id, action_id",
)
_ADD_SCORE_CHANGE = insert_into(
    "marks",
    "org_id bigint, agent_id text, ledger_seq bigint, action_id bigint, kind text, "
    "created_at bigint, bii float8",
)


class Decided(Struct):
    """Announces the status and the rule of each action that a commit has recorded."""

    org_id: int
    actions: list[tuple[Status, str | None]]


class UnitOfWork:
    def __init__(self, head: Head) -> None:
        self.head = head
        self.tx = head.tx
        self.now = head.tx.now
        self.agents: dict[str, Agent] = {}
        self._holds: dict[int, Hold] = {}
        self._changed_agents: dict[str, Agent] = {}
        self._changed_holds: dict[int, Hold] = {}
        self._decided = Decided(head.org_id, [])

    def load_agents(self, agent_ids: Iterable[str]) -> None:
        missing = set(agent_ids) - self.agents.keys()
        rows = self.tx.bulk(_READ_AGENTS, [(agent_id,) for agent_id in missing], self.head.org_id)
        self._adopt_agents(missing, rows)

    def agent(self, agent_id: str) -> Agent:
        self.load_agents([agent_id])
        return self.agents[agent_id]

    def load_calls(self, calls: set[tuple[str, bytes]]) -> list[Hold]:
        """Loads the agent of each (agent id, fingerprint), and returns the live holds among them.

        Few calls have one, so as a rule this is one trip to the database.
        """
        rows = self.tx.bulk(_READ_CALLERS, list(calls), self.head.org_id)
        self._adopt_agents({agent_id for agent_id, _ in calls}, [agent for _, *agent in rows])
        live = [(fingerprint,) for fingerprint, *_ in rows if fingerprint]
        return self._adopt(self.tx.bulk(_READ_LIVE_HOLDS, live))

    def holds(self, action_ids: Iterable[int]) -> list[Hold]:
        self.save()
        ids = [(action_id,) for action_id in action_ids]
        return self._adopt(self.tx.bulk(_READ_HOLDS, ids, self.head.org_id))

    def holds_that_could_run(self, agent: Agent) -> list[Hold]:
        """Returns the agent's holds that are open, or released and not yet used."""
        self.save()
        rows = self.tx.all(
            f"{_SELECT_HOLDS} WHERE holds.agent_id = ? AND holds.org_id = ? "
            "AND review IN ('pending', 'escalated', 'released') AND fingerprint IS NOT NULL",
            agent.id,
            self.head.org_id,
        )
        return sorted(self._adopt(rows), key=lambda hold: hold.action_id)

    def changed(self, *things: Agent | Hold) -> None:
        for thing in things:
            if isinstance(thing, Agent):
                self._changed_agents[thing.id] = thing
            else:
                self._changed_holds[thing.action_id] = self._holds[thing.action_id] = thing

    def note_action(self, status: Status, rule: str | None) -> None:
        if not self._decided.actions:
            self.tx.notify(self._decided)
        self._decided.actions.append((status, rule))

    def note_score_change(self, agent: Agent, kind: str, action_id: int | None) -> None:
        """Notes that the newest ledger entry moved the agent's score or state."""
        head, bii = self.head, agent.score.bii(self.now)
        change = (head.org_id, agent.id, head.size, action_id, kind, self.now, bii)
        self.tx.defer(_ADD_SCORE_CHANGE, change)
        self.changed(agent)

    def save(self) -> None:
        org_id = self.head.org_id
        self.tx.bulk(_SAVE_AGENT, _SAVE_AGENT.rows_of(org_id, self._changed_agents.values()))
        self.tx.bulk(_SAVE_HOLD, _SAVE_HOLD.rows_of(org_id, self._changed_holds.values()))
        self._changed_agents.clear()
        self._changed_holds.clear()

    def _adopt_agents(self, agent_ids: set[str], rows: Iterable[Params]) -> None:
        """An agent without a row has not acted yet. One that is already here keeps its changes."""
        stored = {agent.id: agent for agent in starmap(Agent, rows)}
        for agent_id in agent_ids - self.agents.keys():
            self.agents[agent_id] = stored.get(agent_id) or Agent(agent_id)

    def _adopt(self, rows: list[Row]) -> list[Hold]:
        """Gives one object for each hold, however often it is read."""
        return [self._holds.setdefault(hold.action_id, hold) for hold in starmap(Hold, rows)]

"""The agents and holds that one commit works on: read in bulk, changed in memory, saved in bulk."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from vigil.db.engine import Bulk, Row, insert_into
from vigil.gate.hold import Hold
from vigil.gate.score import Score
from vigil.ledger.store import Head

AGENT_COLUMNS = (
    "id, first_action_id, alerts, rejections, scored_at, open_holds, collapses, collapsed_at"
)
_HOLD_COLUMNS = (
    "action_id bigint, agent_id text, fingerprint bytea, review text, timeout bigint, "
    "expires_at bigint, escalated_by text, escalation_note bytea, reviewer text, note bytea, "
    "reviewed_at bigint, used_at bigint"
)
_STORED_HOLD_FIELDS = [column.split()[0] for column in _HOLD_COLUMNS.split(",")]
_SELECT_HOLDS = (
    f"SELECT {', '.join(f'holds.{name}' for name in _STORED_HOLD_FIELDS)}, "
    "reason, policy_digest, ledger_seq FROM holds "
    "JOIN actions ON actions.org_id = holds.org_id AND actions.id = action_id"
)


def _replacing(key: str, names: Iterable[str]) -> str:
    changes = ", ".join(f"{name} = excluded.{name}" for name in names)
    return f"ON CONFLICT ({key}) DO UPDATE SET {changes}"


_READ_AGENTS = Bulk(
    "id text",
    f"SELECT {AGENT_COLUMNS} FROM agents WHERE id IN (SELECT id FROM batch) AND org_id + 0 = ?",
)
_READ_CALLERS = Bulk(
    "agent_id text, mark bytea",
    "SELECT (SELECT fingerprint FROM holds WHERE fingerprint = mark LIMIT 1), "
    f"{AGENT_COLUMNS} FROM batch LEFT JOIN agents ON id = agent_id AND org_id = ?",
)
_READ_LIVE_HOLDS = Bulk(
    "fingerprint bytea", f"{_SELECT_HOLDS} WHERE fingerprint IN (SELECT fingerprint FROM batch)"
)
_READ_HOLDS = Bulk(
    "id bigint", f"{_SELECT_HOLDS} WHERE action_id IN (SELECT id FROM batch) AND holds.org_id = ?"
)
_SAVE_AGENT = insert_into(
    "agents",
    "org_id bigint, id text, first_action_id bigint, alerts float8, rejections float8, "
    "scored_at bigint, open_holds bigint, collapses bigint, collapsed_at bigint",
    _replacing("id, org_id", AGENT_COLUMNS.split(", ")[2:]),
)
_SAVE_HOLD = insert_into(
    "holds",
    f"org_id bigint, {_HOLD_COLUMNS}",
    _replacing("org_id, action_id", _STORED_HOLD_FIELDS[2:]),
)
_ADD_MARK = insert_into(
    "marks",
    "org_id bigint, agent_id text, ledger_seq bigint, action_id bigint, kind text, "
    "created_at bigint, bii float8",
)


class Agent(Struct):
    id: str
    first_action_id: int | None = None  # None until it has acted, and so been stored
    score: Score = Score()
    open_holds: int = 0
    collapses: int = 0
    collapsed_at: int | None = None


def agent_of(row: Row) -> Agent:
    return Agent(row[0], row[1], Score(*row[2:5]), *row[5:])


class Docket:
    def __init__(self, head: Head) -> None:
        self.head = head
        self.tx = head.tx
        self.now = head.tx.now
        self.agents: dict[str, Agent] = {}
        self._holds: dict[int, Hold] = {}
        self._changed_agents: dict[str, Agent] = {}
        self._changed_holds: dict[int, Hold] = {}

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
        self._adopt_agents({agent_id for agent_id, _ in calls}, [row[1:] for row in rows])
        return self._adopt(self.tx.bulk(_READ_LIVE_HOLDS, [row[:1] for row in rows if row[0]]))

    def holds(self, action_ids: Iterable[int]) -> list[Hold]:
        self.save()
        ids = [(action_id,) for action_id in action_ids]
        return self._adopt(self.tx.bulk(_READ_HOLDS, ids, self.head.org_id))

    def holds_that_could_run(self, agent: Agent) -> list[Hold]:
        """Those that are open, or released and not yet used."""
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

    def mark(self, agent: Agent, kind: str, action_id: int | None) -> None:
        """Notes that the newest ledger entry moved the agent's score or state."""
        head, bii = self.head, agent.score.bii(self.now)
        self.tx.defer(_ADD_MARK, (head.org_id, agent.id, head.size, action_id, kind, self.now, bii))
        self.changed(agent)

    def save(self) -> None:
        org_id = self.head.org_id
        agents = [
            (org_id, agent.id, agent.first_action_id, *astuple(agent.score), *astuple(agent)[3:])
            for agent in self._changed_agents.values()
        ]
        holds = [
            (org_id, *astuple(hold)[: len(_STORED_HOLD_FIELDS)])
            for hold in self._changed_holds.values()
        ]
        self.tx.bulk(_SAVE_AGENT, agents)
        self.tx.bulk(_SAVE_HOLD, holds)
        self._changed_agents.clear()
        self._changed_holds.clear()

    def _adopt_agents(self, agent_ids: set[str], rows: list[Row]) -> None:
        """An agent without a row has not acted yet. One that is already here keeps its changes."""
        stored = {row[0]: row for row in rows}
        for agent_id in agent_ids - self.agents.keys():
            row = stored.get(agent_id)
            self.agents[agent_id] = agent_of(row) if row else Agent(agent_id)

    def _adopt(self, rows: list[Row]) -> list[Hold]:
        """One object per hold, however often it is read."""
        return [self._holds.setdefault(row[0], Hold(*row)) for row in rows]

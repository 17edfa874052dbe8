"""Who owns each agent. An agent gets its owner from a key, and keeps them when that key ends."""

from vigil.db.tx import Tx


def agent_owners(tx: Tx, org_id: int) -> dict[str, str]:
    """The owner of each agent that has one, whichever key the agent calls with."""
    return dict(tx.all("SELECT agent_id, person FROM owners WHERE org_id = ?", org_id))


def owner_of(tx: Tx, org_id: int, agent_id: str) -> str | None:
    sql = "SELECT person FROM owners WHERE agent_id = ? AND org_id = ?"
    owner: str | None = tx.value(sql, agent_id, org_id)
    return owner


def owned_agents(tx: Tx, org_id: int, person: str | None) -> list[str]:
    rows = tx.all("SELECT agent_id FROM owners WHERE org_id = ? AND person = ?", org_id, person)
    return [agent_id for (agent_id,) in rows]


def owned_by(agent_id: str) -> str:
    """An SQL condition on the column `agent_id`. Its parameters are the org's id and the person."""
    return f"{agent_id} IN (SELECT agent_id FROM owners WHERE org_id = ? AND person = ?)"


def set_owner(tx: Tx, org_id: int, agent_id: str, person: str) -> None:
    tx.run(
        "INSERT INTO owners VALUES (?, ?, ?) "
        "ON CONFLICT (agent_id, org_id) DO UPDATE SET person = excluded.person",
        *(org_id, agent_id, person),
    )


def agent_prefix(person: str) -> str:
    """How the ids of the agents that a person makes begin.

    The first word keeps a handle from matching a policy's glob for other agents. The handle's own
    colons are escaped, so that no prefix is the beginning of another.
    """
    return f"member:{person.replace('%', '%25').replace(':', '%3A')}:"

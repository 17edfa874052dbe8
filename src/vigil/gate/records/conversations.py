"""Conversations at rest: the hash that stands for one, and the folder in which each began."""

from typing import NamedTuple

from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.times import HOUR

MOST_KEPT = 1000  # For each agent. Those that were seen longest ago make room.

_PURPOSE = b"project_dir"


class Sighting(NamedTuple):
    agent_id: str
    conversation_id: str
    cwd: str


def conversation_hash(sealer: Sealer, org_id: int, conversation_id: str | int) -> bytes:
    """The value of `actions.conversation`. A query is text, so 12 and "12" give the same."""
    return sealer.fingerprint(f"conversation of {org_id}\n{conversation_id}".encode())[:16]


def known_project(tx: Tx, org_id: int, sighting: Sighting) -> str | None:
    """None if `note_sightings` is due, which is at a conversation's first call and then hourly."""
    sealed = tx.value(
        "SELECT project_dir FROM conversations WHERE slot = ? AND seen_at > ?",
        _slot(tx, org_id, sighting),
        tx.now - HOUR,
    )
    return None if sealed is None else tx.sealer.unseal(sealed, _PURPOSE).decode()


def note_sightings(tx: Tx, org_id: int, sightings: list[Sighting]) -> list[str]:
    """Returns each conversation's project. Of two first calls on two nodes, one wins for both."""
    lock(tx, org_id)
    projects = [_note(tx, org_id, sighting) for sighting in sightings]
    for agent_id in {sighting.agent_id for sighting in sightings}:
        tx.run(
            "DELETE FROM conversations WHERE slot IN (SELECT slot FROM conversations "
            "WHERE agent_id = ? AND org_id = ? ORDER BY seen_at DESC LIMIT ? OFFSET ?)",
            agent_id,
            org_id,
            len(sightings),
            MOST_KEPT,
        )
    return projects


def _note(tx: Tx, org_id: int, sighting: Sighting) -> str:
    sealed = tx.value(
        "INSERT INTO conversations VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (slot) DO UPDATE SET seen_at = excluded.seen_at RETURNING project_dir",
        _slot(tx, org_id, sighting),
        org_id,
        sighting.agent_id,
        tx.sealer.seal(sighting.cwd.encode(), _PURPOSE),
        tx.now,
    )
    return tx.sealer.unseal(sealed, _PURPOSE).decode()


def _slot(tx: Tx, org_id: int, sighting: Sighting) -> bytes:
    # An agent's id holds no line break, so no two conversations give the same text.
    names = f"conversation {org_id}\n{sighting.agent_id}\n{sighting.conversation_id}"
    return tx.sealer.fingerprint(names.encode())

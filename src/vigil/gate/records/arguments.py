"""An action's arguments at rest: sealed beside the action, and a salted hash in the ledger."""

import hashlib
import os

from msgspec import Struct

from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.orgs.orgs import org_ids

_PURPOSE = b"arguments"
_SALT_BYTES = 16
_ERASED_AT_ONCE = 500
_ERASE = "UPDATE actions SET arguments = NULL, objections = NULL, conversation = NULL"

SEALED_SIZE = "coalesce(length(arguments), 0) + coalesce(length(objections), 0)"


class Arguments(Struct, frozen=True, gc=False):
    sealed: bytes | None  # None if only the hash is kept.
    salted_hash: str
    objections: bytes | None = None  # These are sealed too, since they quote the arguments.
    conversation: bytes | None = None  # `conversation_hash` makes this.


def seal_arguments(sealer: Sealer, text: bytes, conversation: bytes | None = None) -> Arguments:
    salted = os.urandom(_SALT_BYTES) + text
    salted_hash = hashlib.sha256(salted).hexdigest()
    return Arguments(sealer.seal(salted, _PURPOSE), salted_hash, None, conversation)


def unseal_arguments(sealer: Sealer, sealed: bytes) -> tuple[bytes, bytes, bytes]:
    """The salt, and the JSON of `args` and of `context`."""
    salted = sealer.unseal(sealed, _PURPOSE)
    args, _, context = salted[_SALT_BYTES:].partition(b"\n")
    return salted[:_SALT_BYTES], args, context


def erasable_by_org(tx: Tx, keep: int) -> dict[int, int]:
    return {org: last for org in org_ids(tx) if (last := _erasable_through(tx, org, keep))}


def _erasable_through(tx: Tx, org_id: int, keep: int) -> int | None:
    """The last of the next few actions that are old enough to lose their arguments."""
    rows = tx.all(
        f"SELECT id, created_at, {SEALED_SIZE} FROM actions WHERE org_id = ? AND id > ? "
        "ORDER BY id LIMIT ?",
        org_id,
        _erased_through(tx, org_id),
        _ERASED_AT_ONCE,
    )
    through, size = None, 0
    for action_id, created_at, length in rows:
        if created_at > tx.now - keep or size > 8 * 2**20:
            break
        through, size = action_id, size + length
    return through


def erase_arguments(tx: Tx, org_id: int, through: int) -> None:
    """An open hold keeps its arguments for the reviewer; `erase_decided` takes them later."""
    lock(tx, org_id)
    start = _erased_through(tx, org_id)
    if through <= start:
        return
    tx.run(
        f"{_ERASE} WHERE org_id = ? AND id > ? AND id <= ? "
        "AND NOT EXISTS (SELECT 1 FROM holds WHERE holds.org_id = actions.org_id "
        "AND action_id = actions.id AND review IN ('pending', 'escalated'))",
        org_id,
        start,
        through,
    )
    tx.run(
        "INSERT INTO erasures VALUES (?, ?) "
        "ON CONFLICT (org_id) DO UPDATE SET through_action_id = excluded.through_action_id",
        org_id,
        through,
    )


def erase_decided(tx: Tx, org_id: int, action_ids: list[int]) -> None:
    through = _erased_through(tx, org_id)
    for action_id in action_ids:
        if action_id <= through:
            tx.run(f"{_ERASE} WHERE org_id = ? AND id = ?", org_id, action_id)


def _erased_through(tx: Tx, org_id: int) -> int:
    return tx.value("SELECT through_action_id FROM erasures WHERE org_id = ?", org_id) or 0

"""Reads entries, checkpoints and proofs from committed state."""

from base64 import b64encode
from typing import Annotated

import msgspec

from vigil.db.tx import Tx
from vigil.errors import Conflict, Invalid, NotFound
from vigil.ledger import checkpoint, merkle
from vigil.ledger.store import SIGNING_KEY_PURPOSE, split_hashes
from vigil.pages import Page, PageQuery, fitting, page_of

Size = Annotated[int, msgspec.Meta(ge=0, le=10**18)]


class EntryQuery(PageQuery):
    after: Size | None = None


class InclusionQuery(msgspec.Struct, forbid_unknown_fields=True):
    size: Size | None = None


class ConsistencyQuery(msgspec.Struct, forbid_unknown_fields=True):
    old_size: Size
    size: Size | None = None


class Entry(msgspec.Struct):
    seq: int
    entry: str


class LedgerKey(msgspec.Struct):
    origin: str
    key: str


class InclusionProof(msgspec.Struct):
    seq: int
    size: int
    entry: str
    hashes: list[str]


class ConsistencyProof(msgspec.Struct):
    old_size: int
    size: int
    hashes: list[str]


def ledger_size(tx: Tx, org_id: int) -> int:
    size: int = tx.value("SELECT size FROM heads WHERE org_id = ?", org_id)
    return size


def list_entries(tx: Tx, org_id: int, query: EntryQuery) -> Page[Entry]:
    if query.after is None:
        last = min(query.before - 1, ledger_size(tx, org_id))
        entries = entries_between(tx, org_id, last - query.limit, last)[::-1]
    else:
        first = (query.after if query.cursor is None else query.before) + 1
        entries = entries_between(tx, org_id, first, first + query.limit)
    count = fitting(len(each.entry) for each in entries)
    return page_of(entries[:count], [each.seq for each in entries], query.limit)


def entries_between(tx: Tx, org_id: int, first: int, last: int) -> list[Entry]:
    rows = tx.all(
        "SELECT seq, entry FROM ledger WHERE org_id = ? AND seq BETWEEN ? AND ? ORDER BY seq",
        org_id,
        first,
        last,
    )
    return [Entry(seq, entry.decode(errors="replace")) for seq, entry in rows]


def get_entry(tx: Tx, org_id: int, seq: int) -> Entry:
    for entry in entries_between(tx, org_id, seq, seq):
        return entry
    raise NotFound(f"there is no entry {seq}; the ledger has 1 to {ledger_size(tx, org_id)}")


def ledger_key(tx: Tx, org_id: int) -> LedgerKey:
    origin, signing_key = _signer(tx, org_id)
    return LedgerKey(origin, checkpoint.verifier_key(origin, signing_key))


def signed_checkpoint(tx: Tx, org_id: int) -> str:
    """Call it in a read: a root signed inside a write could be rolled back, and so fork the log."""
    origin, signing_key = _signer(tx, org_id)
    [(size, frontier)] = tx.all("SELECT size, frontier FROM heads WHERE org_id = ?", org_id)
    root = merkle.root(split_hashes(frontier))
    return checkpoint.sign(checkpoint.Checkpoint(origin, size, root), signing_key)


def inclusion_proof(tx: Tx, org_id: int, seq: int, size: int | None) -> InclusionProof:
    entry = get_entry(tx, org_id, seq)
    size = _tree_size(tx, org_id, size, at_least=seq)
    hashes = _node_hashes(tx, org_id, merkle.inclusion_path(seq - 1, size))
    return InclusionProof(seq, size, entry.entry, hashes)


def consistency_proof(tx: Tx, org_id: int, old_size: int, size: int | None) -> ConsistencyProof:
    _tree_size(tx, org_id, old_size, at_least=0, field="old_size")
    size = _tree_size(tx, org_id, size, at_least=old_size)
    hashes = _node_hashes(tx, org_id, merkle.consistency_path(old_size, size))
    return ConsistencyProof(old_size, size, hashes)


def _tree_size(tx: Tx, org_id: int, size: int | None, at_least: int, field: str = "size") -> int:
    current = ledger_size(tx, org_id)
    if size is None:
        return current
    if not at_least <= size <= current:
        raise Invalid(f"{field}: must be from {at_least} to {current}, the ledger's size")
    return size


def _node_hashes(tx: Tx, org_id: int, nodes: list[range]) -> list[str]:
    seqs = {subtree.seq for node in nodes for subtree in merkle.subtrees(node)}
    if not seqs:
        return []
    places = ", ".join("?" * len(seqs))
    sql = f"SELECT seq, nodes FROM ledger WHERE org_id = ? AND seq IN ({places})"
    completed: dict[int, bytes] = dict(tx.all(sql, org_id, *seqs))
    if missing := seqs - completed.keys():
        raise Conflict(f"entry {min(missing)} is missing from the database; the ledger is damaged")
    hashes = (merkle.root(merkle.stored_frontier(node, completed)) for node in nodes)
    return [b64encode(each).decode() for each in hashes]


def _signer(tx: Tx, org_id: int) -> tuple[str, bytes]:
    [(origin, sealed)] = tx.all(
        "SELECT origin, signing_key FROM ledger_keys WHERE org_id = ?", org_id
    )
    return origin, tx.sealer.unseal(sealed, SIGNING_KEY_PURPOSE)

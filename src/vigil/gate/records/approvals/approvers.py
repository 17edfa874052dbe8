"""The people who can approve something, as their keys and their sign-ins show them now."""

from collections.abc import Iterable

from msgspec import Struct, json

from vigil.db.engine import Bulk, Row
from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.orgs.identities import fold
from vigil.orgs.keys import Key
from vigil.orgs.scopes import implied_by
from vigil.orgs.validity import works

_SELECT = f"""SELECT id, person, group_names, scopes FROM (
    SELECT org_id, id, person, group_names, scopes FROM api_keys WHERE person IS NOT NULL
    UNION ALL
    SELECT org_id, id, handle, group_names, scopes FROM people WHERE signed_in_at IS NOT NULL
) AS callers WHERE {works("callers.id")}"""
_READ_SOME = Bulk("id bigint", f"{_SELECT} AND id IN (SELECT id FROM batch)")


class Approver(Struct, frozen=True):
    person: str
    handle_hash: bytes
    groups: frozenset[str]
    is_reviewer: bool  # Without the scope `review`, they decide only the holds that name them.


def handle_hash(sealer: Sealer, handle: str) -> bytes:
    """A call's requester is part of its context, so a hold keeps only this."""
    return sealer.fingerprint(b"person " + fold(handle).encode(errors="replace"))


def as_approver(sealer: Sealer, key: Key) -> Approver | None:
    return _approver(sealer, key.person, key.groups, key.scopes) if key.person else None


def approvers_by_key(tx: Tx, key_ids: Iterable[int]) -> dict[int, Approver]:
    """Leaves out whoever can approve nothing any more."""
    return _by_key(tx, tx.bulk(_READ_SOME, [(key_id,) for key_id in set(key_ids)], tx.now))


def all_approvers(tx: Tx, org_id: int) -> set[Approver]:
    return set(_by_key(tx, tx.all(f"{_SELECT} AND org_id = ?", tx.now, org_id)).values())


def _by_key(tx: Tx, rows: list[Row]) -> dict[int, Approver]:
    return {
        key_id: approver
        for key_id, person, groups, scopes in rows
        if (approver := _approver(tx.sealer, person, json.decode(groups or "[]"), scopes.split()))
    }


def _approver(
    sealer: Sealer, person: str, groups: Iterable[str], scopes: Iterable[str]
) -> Approver | None:
    effective = implied_by(scopes)
    if effective.isdisjoint(("review", "member")):
        return None
    return Approver(person, handle_hash(sealer, person), frozenset(groups), "review" in effective)

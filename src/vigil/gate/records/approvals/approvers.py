"""The people who can approve something, as their keys and their sign-ins show them now."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, json

from vigil.db.engine import Bulk, Row
from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.gate.policy.cel.lookalikes import plain_value
from vigil.gate.policy.model import OWNER, Quorum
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
    """A call's requester is part of its context, so a hold keeps only this.

    Handles that read the same share it, so that an invisible character frees no requester.
    """
    return sealer.fingerprint(b"person " + fold(plain_value(handle)).encode(errors="replace"))


def as_approver(sealer: Sealer, key: Key) -> Approver | None:
    return _approver(sealer, key.person, key.groups, key.scopes) if key.person else None


def approvers_by_key(tx: Tx, key_ids: Iterable[int]) -> dict[int, Approver]:
    """Leaves out whoever can approve nothing any more."""
    return _by_key(tx, tx.bulk(_READ_SOME, [(key_id,) for key_id in set(key_ids)], tx.now))


class Roster:
    """Finds the few of an org's people whom a review might accept. It asks each question once."""

    def __init__(self, tx: Tx, org_id: int) -> None:
        self._tx, self._org_id = tx, org_id
        self._found: dict[tuple[str, ...], list[Approver]] = {}

    def candidates(self, quorum: Quorum, owners: Iterable[str | None]) -> Iterator[Approver]:
        if not quorum.by:
            yield from self._where("scopes <> ?", "member")
        for name in quorum.by:
            if name != OWNER:  # This finds the group's name within the JSON list, on both engines.
                quoted = json.encode(name).decode()
                yield from self._where("replace(group_names, ?, '') <> group_names", quoted)
        for owner in filter(None, owners if OWNER in quorum.by else ()):
            yield from self._where("person = ?", owner)

    def _where(self, condition: str, value: str) -> list[Approver]:
        if (condition, value) not in self._found:
            tx, sql = self._tx, f"{_SELECT} AND org_id = ? AND {condition}"
            rows = tx.all(sql, tx.now, self._org_id, value)
            self._found[condition, value] = list(_by_key(tx, rows).values())
        return self._found[condition, value]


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

"""Stores grants, each of which lets one agent make one kind of call for a while.

- A grant is *live* until it expires or is ended, and only while whoever gave it has access.
- At most one grant has a given coverage, so ending it leaves no twin behind.
- A row holds no text of a call. The text stays sealed with the action, and is erased with it.
- Grants are given, used and ended under the org's lock, so all nodes agree on their order.
"""

from collections.abc import Iterable
from itertools import starmap

from msgspec import Struct

from vigil.db.engine import Bulk, upsert_into
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.ledger.store import Head
from vigil.orgs.keys import Key
from vigil.orgs.owners import owned_by
from vigil.orgs.validity import works
from vigil.times import DAY, format_time

LONGEST_GRANT = DAY


class Grant(Struct):
    id: int
    coverage: bytes
    agent_id: str
    action_id: int
    objection: int
    rule: bytes | None
    policy: str
    policy_digest: str
    key_id: int
    given_by: str
    created_at: int
    expires_at: int

    @property
    def rule_id(self) -> str | None:
        return None if self.rule is None else self.rule.decode()


_LIVE = f"expires_at > ? AND {works('key_id')}"  # It takes the time twice.
_SELECT = f"SELECT {columns_of(Grant)} FROM grants"
_READ_COVERING = Bulk(
    "wanted bytea", f"{_SELECT} WHERE coverage IN (SELECT wanted FROM batch) AND {_LIVE}"
)
_READ_REJECTED = Bulk(
    "wanted bytea",
    "SELECT fingerprint FROM rejected_calls WHERE fingerprint IN (SELECT wanted FROM batch)",
)
_SAVE = upsert_into(
    "grants",
    "org_id bigint, id bigint, coverage bytea, agent_id text, action_id bigint, objection bigint, "
    "rule bytea, policy text, policy_digest text, key_id bigint, given_by text, "
    "created_at bigint, expires_at bigint",
    key="coverage",
)


def covering_grants(tx: Tx, coverages: Iterable[bytes]) -> dict[bytes, Grant]:
    """The live grants among these coverages."""
    rows = tx.bulk(_READ_COVERING, [(coverage,) for coverage in set(coverages)], tx.now, tx.now)
    return {grant.coverage: grant for grant in starmap(Grant, rows)}


def live_grants(
    tx: Tx, org_id: int, before: int, limit: int, member: Key | None = None, **wanted: object
) -> list[Grant]:
    """Newest first. `wanted` names columns, and one whose value is None is not compared.

    With `member`, only the grants of their own agents and those that they gave are found.
    """
    condition, values = _matching(org_id, wanted)
    if member:
        condition += f" AND ({owned_by('agent_id')} OR key_id = ?)"
        values += [org_id, member.person, member.id]
    rows = tx.all(
        f"{_SELECT} WHERE {condition} AND {_LIVE} AND id < ? ORDER BY id DESC LIMIT ?",
        *(*values, tx.now, tx.now, before, limit),
    )
    return list(starmap(Grant, rows))


def add_grants(head: Head, grants: list[Grant]) -> None:
    """Each replaces any earlier grant with the same coverage."""
    tx = head.tx
    tx.run("DELETE FROM grants WHERE org_id = ? AND expires_at <= ?", head.org_id, tx.now)
    earlier = covering_grants(tx, (grant.coverage for grant in grants))
    tx.bulk(_SAVE, _SAVE.rows_of(head.org_id, grants))
    for grant in grants:
        replaced = earlier.get(grant.coverage)
        fields = {
            "by": grant.given_by,
            "grant_id": grant.id,
            "agent_id": grant.agent_id,
            "action_id": grant.action_id,
            "rule": grant.rule_id,
            "policy_digest": grant.policy_digest,
            "expires_at": format_time(grant.expires_at),
            "replaces": replaced.id if replaced else None,
        }
        head.append("grant.given", fields)


def end_grants(head: Head, by: str, **wanted: object) -> None:
    """Ends the org's grants, or only those that match `wanted`, as in `live_grants`."""
    condition, values = _matching(head.org_id, wanted)
    rows = head.tx.all(f"DELETE FROM grants WHERE {condition} RETURNING id, expires_at", *values)
    if ended := sorted(grant_id for grant_id, expires_at in rows if expires_at > head.tx.now):
        head.append("grants.ended", {"by": by, "grant_ids": ended})


def rejected_calls(tx: Tx, fingerprints: Iterable[bytes]) -> set[bytes]:
    """Those of these calls whose latest review by a person was a rejection."""
    rows = tx.bulk(_READ_REJECTED, [(fingerprint,) for fingerprint in set(fingerprints)])
    return {fingerprint for (fingerprint,) in rows}


def note_review(tx: Tx, fingerprint: bytes | None, outcome: str) -> None:
    """Keeps a call that a person rejected out of every grant, until a person releases it."""
    if fingerprint and outcome == "rejected":
        tx.run("INSERT INTO rejected_calls VALUES (?) ON CONFLICT DO NOTHING", fingerprint)
    elif fingerprint and outcome == "released":
        tx.run("DELETE FROM rejected_calls WHERE fingerprint = ?", fingerprint)


def _matching(org_id: int, wanted: dict[str, object]) -> tuple[str, list[object]]:
    filters = {"org_id": org_id} | {name: one for name, one in wanted.items() if one is not None}
    return " AND ".join(f"{name} = ?" for name in filters), list(filters.values())

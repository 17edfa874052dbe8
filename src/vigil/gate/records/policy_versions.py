"""An org's policy and its earlier versions."""

from msgspec import Raw, Struct

from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.gate.policy import NO_POLICY, Policy
from vigil.gate.records.grants import end_grants
from vigil.orgs.keys import Key, lock_as
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_time


class PolicyVersion(Struct):
    policy_digest: str
    ledger_seq: int | None  # the last three are null while no policy is set
    created_by: str | None
    created_at: str | None


class PolicyView(PolicyVersion):
    policy: Raw
    source: str  # as it was written, comments included


def current_digest(tx: Tx, org_id: int) -> str:
    digest: str | None = tx.value(
        "SELECT digest FROM policies WHERE org_id = ? ORDER BY ledger_seq DESC LIMIT 1", org_id
    )
    return digest or NO_POLICY.digest


def set_policy(tx: Tx, key: Key, policy: Policy, source: bytes) -> None:
    head = lock_as(tx, key)
    latest = tx.value(
        "SELECT source FROM policies WHERE org_id = ? ORDER BY ledger_seq DESC LIMIT 1", key.org_id
    )
    if latest == source:
        return
    # The grants are deleted, so that going back to their policy does not revive them.
    if policy.digest != current_digest(tx, key.org_id):
        end_grants(head, key.name)
    seq = head.record_change("policy.changed", {"by": key.name, "policy_digest": policy.digest})
    tx.run(
        "INSERT INTO policies VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(key.org_id, seq, policy.digest, policy.document, source, key.name, tx.now),
    )


def get_policy(tx: Tx, org_id: int, digest: str | None) -> PolicyView:
    digest = digest or current_digest(tx, org_id)
    # The `+ 0` keeps the planner on the index of digests, and off a scan of every version.
    row = tx.one(
        "SELECT ledger_seq, created_by, created_at, document, source FROM policies "
        "WHERE digest = ? AND org_id = ? ORDER BY ledger_seq + 0 DESC LIMIT 1",
        digest,
        org_id,
    )
    if row:
        seq, by, at, document, source = row
        text = source.decode("utf-8-sig", errors="replace")
        return PolicyView(digest, seq, by, format_time(at), Raw(document), text)
    if digest != NO_POLICY.digest:
        raise NotFound(f"there is no policy with the digest {digest}")
    document = NO_POLICY.document
    return PolicyView(digest, None, None, None, Raw(document), document.decode())


def list_policies(tx: Tx, org_id: int, query: PageQuery) -> Page[PolicyVersion]:
    rows = tx.all(
        "SELECT digest, ledger_seq, created_by, created_at FROM policies "
        "WHERE org_id = ? AND ledger_seq < ? ORDER BY ledger_seq DESC LIMIT ?",
        org_id,
        query.before,
        query.limit + 1,
    )
    versions = [PolicyVersion(digest, seq, by, format_time(at)) for digest, seq, by, at in rows]
    return page_of(versions, [seq for _, seq, _, _ in rows], query.limit)

"""Orgs: each has its own keys, policy, webhooks and ledger."""

import re

from vigil.db.tx import Tx
from vigil.errors import Conflict, Invalid
from vigil.ledger.store import create_ledger
from vigil.orgs.key_registry import CreatedKey, NewKey, issue_key

OPERATOR = "vigil:operator"  # whoever has the machine, as the ledger names them

_SLUG = re.compile(r"[a-z][a-z0-9_-]{0,62}")


def create_org(tx: Tx, slug: str, admin_key: str | None = None) -> CreatedKey:
    """Returns the org's first key, named `admin`."""
    if not _SLUG.fullmatch(slug):
        raise Invalid(
            f"org: {slug[:80]!r} must start with a lower-case letter and go on with up to 62 "
            "lower-case letters, digits, '_' or '-'"
        )
    _lock_org_list(tx)
    if tx.one("SELECT 1 FROM orgs WHERE slug = ?", slug):
        raise Conflict(f"org: {slug!r} exists already; choose another name")
    org_id = tx.value("SELECT coalesce(max(id), 0) + 1 FROM orgs")
    tx.run("INSERT INTO orgs VALUES (?, ?, ?)", org_id, slug, tx.now)
    head = create_ledger(tx, org_id, slug)
    head.append("org.created", {"by": OPERATOR, "org": slug})
    return issue_key(head, NewKey("admin", ["admin"]), OPERATOR, admin_key)


def create_first_org(tx: Tx, slug: str, admin_key: str | None) -> CreatedKey | None:
    _lock_org_list(tx)
    return None if tx.one("SELECT 1 FROM orgs LIMIT 1") else create_org(tx, slug, admin_key)


def org_slug(tx: Tx, org_id: int) -> str:
    slug: str = tx.value("SELECT slug FROM orgs WHERE id = ?", org_id)
    return slug


def org_ids(tx: Tx) -> list[int]:
    return [org_id for (org_id,) in tx.all("SELECT id FROM orgs ORDER BY id")]


def _lock_org_list(tx: Tx) -> None:
    tx.lock_row("SELECT format FROM vigil_meta")

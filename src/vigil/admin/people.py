"""What the operator's commands do to people: unbinding a handle, and restoring a backup."""

from msgspec import Struct

from vigil.db.engine import Connection
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.ledger.store import Head, lock
from vigil.orgs import groups, identities, people
from vigil.orgs.groups import GroupScopes
from vigil.orgs.identities import Identity
from vigil.orgs.orgs import OPERATOR, org_ids
from vigil.orgs.scopes import implied_by


class ReplacedAccess(Struct):
    """What a replaced database knows of one org's people."""

    disabled: list[str]
    mapping: GroupScopes


def unbind_handle(tx: Tx, handle: str) -> None:
    """The next account that signs in with the handle becomes that person, with their keys."""
    identities.lock_identities(tx)
    if not identities.forget_identity(tx, handle):
        raise NotFound(f"no account has signed in as {handle!r}")
    for org_id in org_ids(tx):
        if person := people.find_person(tx, org_id, handle):
            lock(tx, org_id).append("person.unbound", {"by": OPERATOR, "person": person.handle})


def read_identities(connection: Connection) -> list[Identity]:
    rows = connection.query(f"SELECT {columns_of(Identity)} FROM identities", ())
    return [Identity(*row) for row in rows]


def read_access(connection: Connection, org_id: int) -> ReplacedAccess:
    disabled = connection.query(
        "SELECT handle FROM people WHERE org_id = ? AND disabled_at IS NOT NULL ORDER BY id",
        (org_id,),
    )
    mapped = connection.query("SELECT name, scopes FROM group_scopes WHERE org_id = ?", (org_id,))
    return ReplacedAccess(
        [handle for (handle,) in disabled], {name: scopes.split() for name, scopes in mapped}
    )


def carry_identities(tx: Tx, later: list[Identity], *, secrets_open: bool) -> None:
    """The later bindings hold, and only the later refresh tokens still work."""
    tx.run("DELETE FROM identities")
    for identity in later:
        if not secrets_open:
            identity.refresh_token = identity.check_at = None
        identities.save_identity(tx, identity)


def doubt_everyone(tx: Tx) -> None:
    """Nobody has access until the provider, which is asked at once, has confirmed them."""
    tx.run("UPDATE identities SET confirmed_until = 0")
    tx.run("UPDATE identities SET check_at = 0 WHERE check_at IS NOT NULL")
    tx.run("UPDATE people SET confirmed_until = 0")
    for org_id in org_ids(tx):
        while people.follow_provider(lock(tx, org_id))[0]:
            pass


def carry_disabled(head: Head, later: ReplacedAccess) -> list[str]:
    """Includes those who came after the backup, or they could sign in as if they were new."""
    for handle in later.disabled:
        people.person_named(head, handle)
    return [each for each in later.disabled if people.set_disabled(head, OPERATOR, each, True)]


def carry_mapping(head: Head, later: ReplacedAccess) -> list[str]:
    """Leaves each group only what both databases give it. Returns those that lost something."""
    narrowed = []
    for name, scopes in groups.group_scopes(head.tx, head.org_id).items():
        later_scopes = later.mapping.get(name, [])
        both = implied_by(scopes) & implied_by(later_scopes)
        if both == implied_by(scopes):
            continue
        if kept := [scope for scope in (*scopes, *later_scopes) if scope in both]:
            groups.map_group(head, OPERATOR, name, kept)
        else:
            groups.unmap_group(head, OPERATOR, name)
        narrowed.append(name)
    people.follow_mapping(head, OPERATOR)
    return sorted(narrowed)

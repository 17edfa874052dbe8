"""Changes what people may do in an org, and ends what they had open when they lose anything."""

from vigil.db.engine import Bulk
from vigil.db.tx import Tx
from vigil.errors import Forbidden, Unauthorized
from vigil.gate.records.approvals.store import end_approvals
from vigil.gate.records.grants import end_grants
from vigil.ledger.store import Head, lock
from vigil.orgs import groups, identities, people, validity
from vigil.orgs.groups import GroupView
from vigil.orgs.identities import Account
from vigil.orgs.keys import Key, key_by_id, lock_as
from vigil.orgs.people import PROVIDER, Person, PersonView
from vigil.orgs.scopes import PersonScope
from vigil.server.sso.settings import ProviderSettings

# One change of a mapping can reach thousands of people, while the org's calls wait for its lock.
_DEPENDENTS = "SELECT caller_id FROM dependencies WHERE person_id IN (SELECT lost FROM batch)"
_READ_GIVERS = Bulk(
    "lost bigint",
    f"{_DEPENDENTS} AND caller_id IN (SELECT key_id FROM grants WHERE org_id = ? "
    "UNION SELECT key_id FROM approvals WHERE org_id = ? AND NOT ended)",
)
_END_SESSIONS = Bulk(
    "lost bigint",
    "UPDATE console_sessions SET signed_out = true "
    f"WHERE org_id = ? AND key_id IN ({_DEPENDENTS}) AND NOT {validity.works('key_id')}",
)


def record_sign_in(
    tx: Tx, settings: ProviderSettings, account: Account, refresh_token: str | None
) -> None:
    """Someone whom no org knows or wants is refused here, before the handle can be another's."""
    identities.lock_identities(tx)
    known = identities.find_identity(tx, account.handle)
    if not (known or groups.orgs_that_map(tx, account.groups)):
        raise _unmapped(account.handle)
    identities.record_sign_in(tx, account, refresh_token, settings.check_every, settings.trust_for)


def open_orgs(tx: Tx, handle: str) -> dict[str, int]:
    """The ids of the orgs that someone may enter, by slug. There is at least one."""
    identity = identities.find_identity(tx, handle)
    if identity and (identity.dropped or identity.confirmed_until <= tx.now):
        raise Unauthorized("the identity provider no longer vouches for you; sign in again")
    mapped = groups.orgs_that_map(tx, identity.groups if identity else ())
    if not mapped:
        raise _unmapped(handle)
    found = {slug: people.find_person(tx, org_id, handle) for slug, org_id in mapped.items()}
    orgs = {slug: mapped[slug] for slug, one in found.items() if not (one and one.disabled_at)}
    if not orgs:
        raise Forbidden(f"an admin has disabled {handle!r}")
    return orgs


def enter(tx: Tx, org_id: int, handle: str) -> Key:
    head = lock(tx, org_id)
    person, lost = people.admit(head, handle)
    _cut_off(head, PROVIDER, lost)
    return key_by_id(tx, person.id)


def follow_provider(tx: Tx, org_id: int) -> bool:
    head = lock(tx, org_id)
    more, lost = people.follow_provider(head)
    _cut_off(head, PROVIDER, lost)
    return more


def set_disabled(tx: Tx, caller: Key, handle: str, disabled: bool) -> PersonView:
    head = lock_as(tx, caller)
    _cut_off(head, caller.name, people.set_disabled(head, caller.name, handle, disabled))
    return people.get_person(tx, head.org_id, handle)


def map_group(tx: Tx, caller: Key, name: str, scopes: list[PersonScope] | None) -> GroupView:
    """With no scopes, it removes the mapping."""
    head, by = lock_as(tx, caller), caller.name
    view = (
        groups.map_group(head, by, name, scopes) if scopes else groups.unmap_group(head, by, name)
    )
    _cut_off(head, by, people.follow_mapping(head, by))
    return view


def _unmapped(handle: str) -> Forbidden:
    return Forbidden(
        f"your account, {handle!r}, is in no group that has access to VIGIL; "
        "ask an admin to give one of your groups a scope"
    )


def _cut_off(head: Head, by: str, lost: list[Person]) -> None:
    """A key works again when its person does, but no grant, approval or session comes back.

    The first two end with any loss, since the lost group may be the one that could give them.
    """
    tx, ids = head.tx, [(person.id,) for person in lost]
    for (caller_id,) in sorted(set(tx.bulk(_READ_GIVERS, ids, head.org_id, head.org_id))):
        end_grants(head, by, key_id=caller_id)
        end_approvals(head, by, key_id=caller_id)
    tx.bulk(_END_SESSIONS, ids, head.org_id, tx.now)

"""An org's people: those who have signed in to it, and those whom its keys name.

The functions that can take access away return the people who lost some. Their caller ends what
those people had open, which belongs to the packages above this one.
"""

from collections.abc import Iterable
from itertools import starmap
from typing import Literal

from msgspec import Struct, convert, json
from msgspec.structs import astuple, replace

from vigil.db.rows import columns_of, contains, upsert_of
from vigil.db.tx import Tx
from vigil.errors import Forbidden, NotFound
from vigil.fields import Name
from vigil.ledger.store import Head
from vigil.orgs.groups import GroupScopes, group_scopes, scopes_of
from vigil.orgs.identities import Identity, find_identity, fold
from vigil.orgs.scopes import PersonScope, Scope, implied_by
from vigil.orgs.validity import IN_FORCE, SHUT_OUT, add_dependency
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time

PROVIDER = "vigil:provider"  # the identity provider, as the ledger names it

Status = Literal["active", "disabled", "dropped", "unmapped", "unconfirmed"]

_MOST_AT_ONCE = 100


class Person(Struct):
    id: int
    org_id: int
    handle: str
    folded_handle: str
    created_at: int
    disabled_at: int | None = None
    signed_in_at: int | None = None
    group_names: str = "[]"
    dropped: bool = False
    confirmed_until: int = 0
    revision: int = 0
    scopes: str = ""
    effective_scopes: str = ""

    @property
    def groups(self) -> list[str]:
        return json.decode(self.group_names, type=list[str])


class PersonQuery(PageQuery):
    search: Name | None = None  # This is a part of their handle, or of a group's name.


class PersonView(Struct):
    """Someone whom only a key names has no `signed_in_at`, `groups` or `scopes` here."""

    id: int
    handle: str
    status: Status
    groups: list[str]
    scopes: list[PersonScope]
    created_at: str
    signed_in_at: str | None
    confirmed_until: str | None
    disabled_at: str | None
    keys: int  # This many keys name them, and are neither revoked nor expired.
    key_scopes: list[Scope]  # Those keys have these between them.
    last_used_at: str | None  # This is the last use of a session or a key of theirs.


_COLUMNS = columns_of(Person)
_SAVE = upsert_of(Person, "people", key="id")
_THEIR_KEYS = "FROM api_keys WHERE person = handle AND api_keys.org_id = people.org_id"
_USE = (
    f"(SELECT string_agg(api_keys.scopes, ',') {_THEIR_KEYS} AND {IN_FORCE}), "
    f"(SELECT max(last_used_at) {_THEIR_KEYS}), last_used_at"
)
_BEHIND = """signed_in_at IS NOT NULL AND revision <> coalesce(
    (SELECT revision FROM identities WHERE identities.folded_handle = people.folded_handle), 0
)"""


def same_person(one: str, other: str) -> bool:
    return fold(one) == fold(other)


def find_person(tx: Tx, org_id: int, handle: str) -> Person | None:
    return next(iter(_select(tx, org_id, "folded_handle = ?", fold(handle))), None)


def person_named(head: Head, handle: str) -> Person:
    """Adds them if they are new. Otherwise their handle keeps the case that it first had."""
    person = find_person(head.tx, head.org_id, handle)
    if person is None:
        person = Person(head.next_object_id(), head.org_id, handle, fold(handle), head.tx.now)
        head.tx.run(_SAVE, *astuple(person))
    return person


def admit(head: Head, handle: str) -> tuple[Person, list[Person]]:
    """Lets in someone whom the provider has just vouched for. Also returns who lost access."""
    tx, before = head.tx, person_named(head, handle)
    if before.disabled_at is not None:
        raise Forbidden(f"an admin has disabled {before.handle!r} in this org")
    person = _following(before, find_identity(tx, handle), group_scopes(tx, head.org_id))
    person.signed_in_at = tx.now
    add_dependency(tx, person.id, person.id, "any")
    lost = _save(head, PROVIDER, [(before, person)])
    head.append("person.signed_in", {"by": person.handle, "person": person.handle})
    return person, lost


def orgs_behind_the_provider(tx: Tx) -> list[tuple[int]]:
    return tx.all(f"SELECT DISTINCT org_id FROM people WHERE {_BEHIND}")


def follow_provider(head: Head) -> tuple[bool, list[Person]]:
    """Copies the provider's news into the org. Returns whether more is left, and who lost."""
    tx, mapping = head.tx, group_scopes(head.tx, head.org_id)
    behind = _select(tx, head.org_id, f"{_BEHIND} ORDER BY id LIMIT ?", _MOST_AT_ONCE)
    changes = [(one, _following(one, find_identity(tx, one.handle), mapping)) for one in behind]
    return len(behind) == _MOST_AT_ONCE, _save(head, PROVIDER, changes)


def follow_mapping(head: Head, by: str) -> list[Person]:
    mapping = group_scopes(head.tx, head.org_id)
    everyone = _select(head.tx, head.org_id, "signed_in_at IS NOT NULL ORDER BY id")
    return _save(head, by, [(person, _mapped(person, mapping)) for person in everyone])


def set_disabled(head: Head, by: str, handle: str, disabled: bool) -> list[Person]:
    person = find_person(head.tx, head.org_id, handle)
    if person is None:
        raise NotFound(f"nobody named {handle!r} has signed in, and no key names them")
    if disabled == (person.disabled_at is not None):
        return []
    person.disabled_at = head.tx.now if disabled else None
    head.tx.run(_SAVE, *astuple(person))
    kind = "person.disabled" if disabled else "person.enabled"
    head.record_change(kind, {"by": by, "person": person.handle})
    return [person] if disabled else []


def get_person(tx: Tx, org_id: int, handle: str) -> PersonView:
    [view] = _views(tx, org_id, "folded_handle = ?", fold(handle))
    return view


def list_people(tx: Tx, org_id: int, query: PersonQuery) -> Page[PersonView]:
    conditions: dict[str, object] = {"id < ?": query.before}
    if query.search:
        conditions[contains("handle || ' ' || group_names")] = query.search
    condition = f"{' AND '.join(conditions)} ORDER BY id DESC LIMIT ?"
    views = _views(tx, org_id, condition, *conditions.values(), query.limit + 1)
    return page_of(views, [view.id for view in views], query.limit)


def _select(tx: Tx, org_id: int, condition: str, *params: object) -> list[Person]:
    sql = f"SELECT {_COLUMNS} FROM people WHERE org_id = ? AND {condition}"
    return list(starmap(Person, tx.all(sql, org_id, *params)))


def _following(person: Person, identity: Identity | None, mapping: GroupScopes) -> Person:
    if identity is None:  # The operator has unbound their handle.
        return replace(person, dropped=True, revision=0)
    copied = replace(
        person,
        group_names=identity.group_names,
        dropped=identity.dropped,
        confirmed_until=identity.confirmed_until,
        revision=identity.revision,
    )
    return _mapped(copied, mapping)


def _mapped(person: Person, mapping: GroupScopes) -> Person:
    scopes = scopes_of(person.groups, mapping)
    effective = sorted(implied_by(scopes))
    return replace(person, scopes=" ".join(scopes), effective_scopes=" ".join(effective))


def _save(head: Head, by: str, changes: Iterable[tuple[Person, Person]]) -> list[Person]:
    lost = []
    for before, after in changes:
        if after == before:
            continue
        head.tx.run(_SAVE, *astuple(after))
        fields = {"by": by, "person": after.handle}
        if after.dropped and not before.dropped:
            head.record_change("person.dropped", fields)
            lost.append(after)
        elif _standing(after) != _standing(before) or (
            after.confirmed_until < before.confirmed_until
        ):
            access = {"groups": after.groups, "scopes": after.scopes.split()}
            head.record_change("person.changed", fields | access)
            if not _standing(after) >= _standing(before):
                lost.append(after)
    return lost


def _standing(person: Person) -> set[tuple[str, str]]:
    scopes = () if person.dropped else person.effective_scopes.split()
    return {("group", name) for name in person.groups} | {("scope", name) for name in scopes}


def _views(tx: Tx, org_id: int, condition: str, *params: object) -> list[PersonView]:
    sql = f"SELECT {SHUT_OUT}, {_USE}, {_COLUMNS} FROM people WHERE org_id = ? AND {condition}"
    return [
        _view(Person(*row), cause, scopes, max(by_key or 0, by_session or 0) or None, tx.now)
        for cause, scopes, by_key, by_session, *row in tx.all(sql, tx.now, org_id, *params)
    ]


def _view(
    person: Person, shut_out: Status | None, key_scopes: str | None, used_at: int | None, now: int
) -> PersonView:
    """In `key_scopes`, a comma separates one key's scopes from the next one's."""
    by_key = [scopes.split() for scopes in key_scopes.split(",")] if key_scopes else []
    confirmed_until = person.confirmed_until if person.signed_in_at else None
    lapsed = confirmed_until is not None and confirmed_until <= now
    return PersonView(
        id=person.id,
        handle=person.handle,
        status=shut_out or ("unconfirmed" if lapsed else "active"),
        groups=person.groups,
        scopes=convert(person.scopes.split(), list[PersonScope]),
        created_at=format_time(person.created_at),
        signed_in_at=format_optional_time(person.signed_in_at),
        confirmed_until=format_optional_time(confirmed_until),
        disabled_at=format_optional_time(person.disabled_at),
        keys=len(by_key),
        key_scopes=convert(sorted(set().union(*by_key)), list[Scope]),
        last_used_at=format_optional_time(used_at),
    )

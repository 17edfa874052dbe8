"""Makes, lists and revokes API keys."""

import re
import secrets
from typing import Annotated, Literal

from msgspec import Meta, Struct, json
from msgspec.structs import asdict, replace

from vigil.db.rows import columns_of, contains
from vigil.db.tx import Tx
from vigil.errors import Conflict, Invalid, NotFound
from vigil.fields import Name, PolicyName
from vigil.ledger.store import Head
from vigil.orgs.identities import why_not_a_handle
from vigil.orgs.keys import ANY_AGENT, Key, key_hash, lock_as
from vigil.orgs.owners import owner_of, set_owner
from vigil.orgs.people import find_person, person_named
from vigil.orgs.scopes import PersonScope, Scope
from vigil.orgs.validity import (
    IN_FORCE,
    Cause,
    add_dependency,
    inherit_dependencies,
    why_stopped,
)
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, parse_deadline

_LONE_SCOPES = ("agent", "policy")  # Such a key is bound, and another scope would reach further.
_BINDING = Meta(min_length=1, max_length=100)
_CHOSEN_KEY = re.compile(r"[!-~]{24,256}")
_LISTS = ("groups", "policies", "agents")
_TIMES = ("created_at", "expires_at", "last_used_at", "revoked_at")
_STATUS = """CASE
    WHEN revoked_at IS NOT NULL THEN 'revoked' WHEN expires_at <= ? THEN 'expired' ELSE 'active'
END"""


class NewKey(Struct, forbid_unknown_fields=True):
    """`agent` needs `agent_id`, `member` needs `person`, and `policy` `policies` and `agents`.

    `expires_at` is a time with its zone, or a duration such as `90d`.
    """

    name: Name
    scopes: Annotated[list[Scope], Meta(min_length=1, max_length=5)]
    agent_id: Name | None = None
    person: Name | None = None
    groups: Annotated[list[Name], _BINDING] | None = None
    policies: Annotated[list[PolicyName], _BINDING] | None = None
    agents: Annotated[list[Name], _BINDING] | None = None
    expires_at: str | None = None


class KeyQuery(PageQuery):
    person: Name | None = None
    search: Name | None = None  # This is a part of the key's name, person or agent.


class KeyView(Struct):
    """`suspended` says what became of a person without whom the key does not work."""

    id: int
    name: str
    scopes: list[Scope]
    agent_id: str | None
    person: str | None
    groups: list[str] | None
    policies: list[str] | None
    agents: list[str] | None
    made_by: str | None
    created_at: str
    expires_at: str | None
    last_used_at: str | None
    revoked_at: str | None
    status: Literal["active", "suspended", "expired", "revoked"]
    suspended: Cause | None


class CreatedKey(KeyView):
    key: str


def issue_key(
    head: Head,
    new: NewKey,
    by: str,
    secret: str | None = None,
    *,
    maker: Key | None = None,
    made_as: PersonScope = "admin",
) -> CreatedKey:
    """If a signed-in person makes the key, it works only while they have the scope `made_as`."""
    tx = head.tx
    scopes = sorted(set(new.scopes))
    if new.person and (why := why_not_a_handle(new.person)):
        raise Invalid(f"person: {new.person!r} cannot be a handle: {why}")
    person = person_named(head, new.person) if new.person else None
    expires_at = _expiry(new, maker, tx.now)
    handle = person.handle if person else None
    new = replace(new, scopes=scopes, person=handle, expires_at=format_optional_time(expires_at))
    _check_bindings(new, scopes)
    _check_owner(head, new)
    _check_name(head, new)
    if secret is not None and not _CHOSEN_KEY.fullmatch(secret):
        raise Invalid("VIGIL_ADMIN_KEY must be 24 to 256 ASCII characters, without spaces")
    secret = secret or f"vigil_{secrets.token_urlsafe(32)}"
    key_id = head.next_object_id()
    row = {
        "id": key_id,
        "org_id": head.org_id,
        "hash": key_hash(tx, secret),
        "name": new.name,
        "scopes": " ".join(scopes),
        "agent_id": new.agent_id,
        "person": new.person,
        "group_names": _as_json(new.groups),
        "policies": _as_json(new.policies),
        "agents": _as_json(new.agents),
        "made_by": by,
        "created_at": tx.now,
        "expires_at": expires_at,
    }
    marks = ", ".join("?" for _ in row)
    tx.run(f"INSERT INTO api_keys ({', '.join(row)}) VALUES ({marks})", *row.values())
    if person:
        add_dependency(tx, key_id, person.id, "named")
    if person and new.agent_id:
        set_owner(tx, head.org_id, new.agent_id, person.handle)
    if maker and maker.signed_in:
        add_dependency(tx, key_id, maker.id, made_as)
    elif maker:
        inherit_dependencies(tx, key_id, maker.id)
    head.record_change("key.created", {"by": by, "key_id": key_id, **asdict(new)})
    return CreatedKey(**asdict(_view(tx, head.org_id, key_id)), key=secret)


def revoke_key(tx: Tx, caller: Key, key_id: int) -> KeyView:
    head = lock_as(tx, caller)
    view = _view(tx, head.org_id, key_id)
    if "admin" not in caller.effective_scopes and view.person != caller.person:
        raise _no_such_key(key_id)
    if view.revoked_at is None:
        tx.run("UPDATE api_keys SET revoked_at = ? WHERE id = ?", tx.now, key_id)
        head.record_change("key.revoked", {"by": caller.name, "key_id": key_id, "name": view.name})
    return _view(tx, head.org_id, key_id)


def list_keys(tx: Tx, caller: Key, query: KeyQuery) -> Page[KeyView]:
    conditions: dict[str, object] = {"id < ?": query.before}
    if "admin" not in caller.effective_scopes:
        conditions["person = ?"] = caller.person
    if query.person:
        person = find_person(tx, caller.org_id, query.person)
        conditions["? = person"] = person and person.handle
    if query.search:
        text = "name || ' ' || coalesce(person, '') || ' ' || coalesce(agent_id, '')"
        conditions[contains(text)] = query.search
    condition = f"{' AND '.join(conditions)} ORDER BY id DESC LIMIT ?"
    views = _views(tx, caller.org_id, condition, *conditions.values(), query.limit + 1)
    return page_of(views, [view.id for view in views], query.limit)


def is_name_taken(head: Head, name: str) -> bool:
    sql = "SELECT 1 FROM api_keys WHERE org_id = ? AND name = ?"
    return head.tx.one(sql, head.org_id, name) is not None


def _expiry(new: NewKey, maker: Key | None, now: int) -> int | None:
    """Otherwise a key could outlast its expiry by making another."""
    latest = maker.expires_at if maker else None
    if new.expires_at is None:
        return latest
    wanted = parse_deadline(new.expires_at, "expires_at", now)
    if latest and wanted > latest:
        raise Invalid(
            "expires_at: a key cannot outlast the key that makes it, which expires at "
            f"{format_optional_time(latest)}"
        )
    return wanted


def _check_bindings(new: NewKey, scopes: list[Scope]) -> None:
    for lone in _LONE_SCOPES:
        if lone in scopes and len(scopes) > 1:
            raise Invalid(f"scopes: a key with {lone!r} can have no other scope; make two keys")
    for field, scope in (("agent_id", "agent"), ("policies", "policy"), ("agents", "policy")):
        if (scope in scopes) != (getattr(new, field) is not None):
            raise Invalid(f"{field}: give it for a key with the scope {scope!r}, and for no other")
    if "member" in scopes and not new.person:
        raise Invalid("person: give it for a key with the scope 'member'")
    if new.groups and not new.person:
        raise Invalid("groups: only a person has groups, so give `person` too")
    for glob in new.agents or ():
        if "?" in glob or "[" in glob:  # A key's `?` would match a policy's `*`, which is wider.
            raise Invalid(f"agents: the only wildcard is *, so {glob!r} cannot have ? or [")


def _check_owner(head: Head, new: NewKey) -> None:
    if new.person is None or new.agent_id is None:
        return
    if new.agent_id == ANY_AGENT:
        raise Invalid("person: a key for any agent cannot name an owner; make a key for each agent")
    owner = owner_of(head.tx, head.org_id, new.agent_id)
    if owner not in (None, new.person) and head.tx.one(
        f"SELECT 1 FROM api_keys WHERE person = ? AND org_id = ? AND agent_id = ? AND {IN_FORCE}",
        *(owner, head.org_id, new.agent_id, head.tx.now),
    ):
        raise Conflict(
            f"person: the agent {new.agent_id!r} is owned by {owner!r}; "
            "to change its owner, first revoke the keys that name them"
        )


def _check_name(head: Head, new: NewKey) -> None:
    if new.name.strip().lower().startswith("vigil:"):
        raise Invalid("name: names that start with 'vigil:' are VIGIL's own; choose another")
    if is_name_taken(head, new.name):
        raise Conflict(f"name: a key is or was named {new.name!r}; choose another name")
    # The ledger names a key by its name, and a person by their handle.
    namesake = find_person(head.tx, head.org_id, new.name)
    if namesake and namesake.handle != new.person:
        raise Conflict(f"name: {new.name!r} is a person's handle; choose another name")


def _as_json(names: list[str] | None) -> str | None:
    return json.encode(names).decode() if names else None


def _view(tx: Tx, org_id: int, key_id: int) -> KeyView:
    for view in _views(tx, org_id, "id = ?", key_id):
        return view
    raise _no_such_key(key_id)


def _no_such_key(key_id: int) -> NotFound:
    return NotFound(f"there is no key {key_id}")


def _views(tx: Tx, org_id: int, condition: str, *params: object) -> list[KeyView]:
    stopped = why_stopped("api_keys.id")
    columns = columns_of(KeyView, groups="group_names", status=_STATUS, suspended=stopped)
    sql = f"SELECT {columns} FROM api_keys WHERE org_id = ? AND {condition}"
    views = []
    for row in tx.all(sql, tx.now, tx.now, org_id, *params):
        stored = dict(zip(KeyView.__struct_fields__, row, strict=True))
        stored |= {name: stored[name] and json.decode(stored[name]) for name in _LISTS}
        stored["scopes"] = stored["scopes"].split()
        stored |= {name: format_optional_time(stored[name]) for name in _TIMES}
        if stored["status"] != "active":
            stored["suspended"] = None
        elif stored["suspended"]:
            stored["status"] = "suspended"
        views.append(KeyView(**stored))
    return views

"""API keys. Only a keyed hash of each is stored."""

import re
import secrets
from typing import Annotated, Literal

from msgspec import Meta, Struct, json
from msgspec.structs import asdict

from vigil.db.engine import Row
from vigil.db.tx import Tx
from vigil.errors import Conflict, Forbidden, Invalid, NotFound, Unauthorized
from vigil.fields import Name, PolicyName
from vigil.ledger.store import Head, lock
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time

Scope = Literal["read", "publish", "review", "admin", "agent", "policy"]

ANY_AGENT = "*"

_IMPLIED_SCOPES: dict[str, frozenset[Scope]] = {
    "read": frozenset({"read"}),
    "publish": frozenset({"publish"}),
    "review": frozenset({"read", "review"}),
    "admin": frozenset({"read", "publish", "review", "admin"}),
    "agent": frozenset({"agent"}),
    "policy": frozenset({"policy"}),
}
_LONE_SCOPES = ("agent", "policy")  # Such a key is bound, and another scope would reach further.
_BINDING = Meta(min_length=1, max_length=100)
_CHOSEN_KEY = re.compile(r"[!-~]{24,256}")
_COLUMNS = "id, name, scopes, agent_id, person, policies, agents, created_at, revoked_at"
_OWNED = "FROM api_keys WHERE org_id = ? AND person IS NOT NULL AND revoked_at IS NULL"


class Key(Struct, frozen=True):
    """A key says who is calling."""

    id: int
    org_id: int
    org: str
    name: str
    scopes: tuple[Scope, ...]
    effective_scopes: frozenset[Scope]  # `admin` implies `review`, for example.
    agent_id: str | None
    person: str | None = None
    # These two bind a key with the scope `policy`, and are None for any other.
    policies: tuple[str, ...] | None = None
    agents: tuple[str, ...] | None = None

    def require(self, *any_of: Scope) -> None:
        if self.effective_scopes.isdisjoint(any_of):
            raise Forbidden(
                f"this needs a key with the scope {' or '.join(any_of)}; "
                f"{self.name!r} has {', '.join(self.scopes)}"
            )

    def require_policy(self, name: str) -> None:
        if self.policies is not None and name not in self.policies:
            raise Forbidden(
                f"name: the key {self.name!r} is not bound to the policy {name!r}; "
                f"name one of {', '.join(self.policies)}"
            )


class NewKey(Struct, forbid_unknown_fields=True):
    """The scope `agent` needs `agent_id`. The scope `policy` needs `policies` and `agents`."""

    name: Name
    scopes: Annotated[list[Scope], Meta(min_length=1, max_length=5)]
    agent_id: Name | None = None
    person: Name | None = None
    policies: Annotated[list[PolicyName], _BINDING] | None = None
    agents: Annotated[list[Name], _BINDING] | None = None


class KeyView(Struct):
    id: int
    name: str
    scopes: list[Scope]
    agent_id: str | None
    person: str | None
    policies: list[str] | None
    agents: list[str] | None
    created_at: str
    revoked_at: str | None


class CreatedKey(KeyView):
    key: str


def unknown_key() -> Unauthorized:
    return Unauthorized("send a valid key as `Authorization: Bearer KEY`; it may have been revoked")


def authenticate(tx: Tx, secret: str) -> Key:
    # A database may have such a setting's own text as its first key, which anyone could guess.
    if secret.startswith(("file:", "env:")):
        raise unknown_key()
    return _active_key(tx, "hash", _hash(tx, secret))


def key_by_id(tx: Tx, key_id: int) -> Key:
    return _active_key(tx, "api_keys.id", key_id)


def lock_as(tx: Tx, key: Key) -> Head:
    """Locks the caller's org, unless the key was revoked while the request waited."""
    head = lock(tx, key.org_id)
    key_by_id(tx, key.id)
    return head


def revoked_keys(tx: Tx, org_id: int) -> frozenset[int]:
    rows = tx.all("SELECT id FROM api_keys WHERE org_id = ? AND revoked_at IS NOT NULL", org_id)
    return frozenset(key_id for (key_id,) in rows)


def agent_owners(tx: Tx, org_id: int) -> dict[str, str]:
    """The owner of each agent that has one, whichever key the agent calls with."""
    return dict(tx.all(f"SELECT agent_id, person {_OWNED} AND agent_id IS NOT NULL", org_id))


def create_key(tx: Tx, caller: Key, new: NewKey) -> CreatedKey:
    return issue_key(lock_as(tx, caller), new, caller.name)


def issue_key(head: Head, new: NewKey, by: str, secret: str | None = None) -> CreatedKey:
    tx = head.tx
    scopes = sorted(set(new.scopes))
    if new.name.strip().lower().startswith("vigil:"):
        raise Invalid("name: names that start with 'vigil:' are VIGIL's own; choose another")
    _check_bindings(new, scopes)
    _check_owner(head, new)
    if secret is not None and not _CHOSEN_KEY.fullmatch(secret):
        raise Invalid("VIGIL_ADMIN_KEY must be 24 to 256 ASCII characters, without spaces")
    if tx.one("SELECT 1 FROM api_keys WHERE org_id = ? AND name = ?", head.org_id, new.name):
        raise Conflict(f"name: a key is or was named {new.name!r}; choose another name")
    secret = secret or f"vigil_{secrets.token_urlsafe(32)}"
    key_id = head.next_object_id()
    bindings = (json.encode(each).decode() if each else None for each in (new.policies, new.agents))
    row = (key_id, new.name, " ".join(scopes), new.agent_id, new.person, *bindings, tx.now, None)
    tx.run(
        f"INSERT INTO api_keys ({_COLUMNS}, org_id, hash) VALUES ({'?, ' * len(row)}?, ?)",
        *row,
        head.org_id,
        _hash(tx, secret),
    )
    head.record_change("key.created", {"by": by, "key_id": key_id, **asdict(new), "scopes": scopes})
    return CreatedKey(**asdict(_view(row)), key=secret)


def revoke_key(tx: Tx, caller: Key, key_id: int) -> KeyView:
    head = lock_as(tx, caller)
    row = tx.one(
        f"SELECT {_COLUMNS} FROM api_keys WHERE id = ? AND org_id = ?", key_id, head.org_id
    )
    if row is None:
        raise NotFound(f"there is no key {key_id}")
    view = _view(row)
    if view.revoked_at is None:
        tx.run("UPDATE api_keys SET revoked_at = ? WHERE id = ?", tx.now, key_id)
        head.record_change("key.revoked", {"by": caller.name, "key_id": key_id, "name": view.name})
        view.revoked_at = format_time(tx.now)
    return view


def list_keys(tx: Tx, org_id: int, query: PageQuery) -> Page[KeyView]:
    rows = tx.all(
        f"SELECT {_COLUMNS} FROM api_keys WHERE org_id = ? AND id < ? ORDER BY id DESC LIMIT ?",
        org_id,
        query.before,
        query.limit + 1,
    )
    views = [_view(row) for row in rows]
    return page_of(views, [view.id for view in views], query.limit)


def _check_bindings(new: NewKey, scopes: list[Scope]) -> None:
    for lone in _LONE_SCOPES:
        if lone in scopes and len(scopes) > 1:
            raise Invalid(f"scopes: a key with {lone!r} can have no other scope; make two keys")
    for field, scope in (("agent_id", "agent"), ("policies", "policy"), ("agents", "policy")):
        if (scope in scopes) != (getattr(new, field) is not None):
            raise Invalid(f"{field}: give it for a key with the scope {scope!r}, and for no other")
    for glob in new.agents or ():
        if "?" in glob or "[" in glob:  # A key's `?` would match a policy's `*`, which is wider.
            raise Invalid(f"agents: the only wildcard is *, so {glob!r} cannot have ? or [")


def _check_owner(head: Head, new: NewKey) -> None:
    if new.person is None or new.agent_id is None:
        return
    if new.agent_id == ANY_AGENT:
        raise Invalid("person: a key for any agent cannot name an owner; make a key for each agent")
    owner = head.tx.value(f"SELECT person {_OWNED} AND agent_id = ?", head.org_id, new.agent_id)
    if owner not in (None, new.person):
        raise Conflict(
            f"person: the agent {new.agent_id!r} is owned by {owner!r}; "
            "to change its owner, first revoke the keys that name them"
        )


def _active_key(tx: Tx, column: str, value: object) -> Key:
    row = tx.one(
        "SELECT api_keys.id, org_id, slug, name, scopes, agent_id, person, policies, agents "
        f"FROM api_keys JOIN orgs ON orgs.id = org_id WHERE {column} = ? AND revoked_at IS NULL",
        value,
    )
    if row is None:
        raise unknown_key()
    key_id, org_id, org, name, scopes, agent_id, person, policies, agents = row
    implied = frozenset(each for scope in scopes.split() for each in _IMPLIED_SCOPES[scope])
    return Key(
        id=key_id,
        org_id=org_id,
        org=org,
        name=name,
        scopes=tuple(scopes.split()),
        effective_scopes=implied,
        agent_id=agent_id,
        person=person,
        policies=policies and tuple(json.decode(policies)),
        agents=agents and tuple(json.decode(agents)),
    )


def _hash(tx: Tx, secret: str) -> bytes:
    return tx.sealer.fingerprint(b"key " + secret.encode(errors="replace"))


def _view(row: Row) -> KeyView:
    key_id, name, scopes, agent_id, person, policies, agents, created_at, revoked_at = row
    return KeyView(
        id=key_id,
        name=name,
        scopes=scopes.split(),
        agent_id=agent_id,
        person=person,
        policies=policies and json.decode(policies),
        agents=agents and json.decode(agents),
        created_at=format_time(created_at),
        revoked_at=format_optional_time(revoked_at),
    )

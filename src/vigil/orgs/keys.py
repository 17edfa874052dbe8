"""Finds the caller of a secret or an id. Only a keyed hash of a secret is stored."""

from msgspec import Struct, json

from vigil.db.tx import Tx
from vigil.errors import Forbidden
from vigil.ledger.store import Head, lock
from vigil.orgs.scopes import Scope, implied_by
from vigil.orgs.validity import (
    HAS_LIMITS,
    require_valid,
    unknown_key,
)

ANY_AGENT = "*"


class Key(Struct, frozen=True):
    """Who is calling: an API key, or a person who has signed in through the identity provider."""

    id: int
    org_id: int
    org: str
    name: str
    scopes: tuple[Scope, ...]
    effective_scopes: frozenset[Scope]  # `admin` implies `review`, for example.
    agent_id: str | None
    person: str | None = None
    groups: tuple[str, ...] = ()
    expires_at: int | None = None
    signed_in: bool = False  # If so, `id` is the person's and `name` is their handle.
    # These two bind a key with the scope `policy`, and are None for any other.
    policies: tuple[str, ...] | None = None
    agents: tuple[str, ...] | None = None

    def require(self, *any_of: Scope) -> None:
        if self.effective_scopes.isdisjoint(any_of):
            raise Forbidden(
                f"this needs a key with the scope {' or '.join(any_of)}; "
                f"{self.name!r} has {', '.join(self.scopes)}"
            )

    @property
    def sees_only_its_own(self) -> bool:
        """True of a member who cannot read the whole org."""
        return "member" in self.effective_scopes and "read" not in self.effective_scopes

    @property
    def reads_arguments(self) -> bool:
        """True if it may read the arguments of every call that it can see."""
        return "review" in self.effective_scopes or self.sees_only_its_own

    def require_policy(self, name: str) -> None:
        if self.policies is not None and name not in self.policies:
            raise Forbidden(
                f"name: the key {self.name!r} is not bound to the policy {name!r}; "
                f"name one of {', '.join(self.policies)}"
            )


def authenticate(tx: Tx, secret: str) -> Key:
    # A database may have such a setting's own text as its first key, which anyone could guess.
    if secret.startswith(("file:", "env:")):
        raise unknown_key()
    return _found(_valid_key(tx, "hash", key_hash(tx, secret)))


def key_by_id(tx: Tx, key_id: int) -> Key:
    return _found(_valid_key(tx, "api_keys.id", key_id) or _valid_person(tx, key_id))


def lock_as(tx: Tx, key: Key) -> Head:
    """Locks the caller's org, unless its access ended or changed while the request waited."""
    head = lock(tx, key.org_id)
    if not key.signed_in:
        require_valid(tx, key.id)
    elif key_by_id(tx, key.id) != key:
        raise Forbidden("your groups or scopes have just changed, so nothing was done; try again")
    return head


def key_hash(tx: Tx, secret: str) -> bytes:
    return tx.sealer.fingerprint(b"key " + secret.encode(errors="replace"))


def _valid_key(tx: Tx, column: str, value: object) -> Key | None:
    row = tx.one(
        "SELECT api_keys.id, org_id, slug, name, scopes, agent_id, person, group_names, policies, "
        f"agents, expires_at, {HAS_LIMITS} FROM api_keys JOIN orgs ON orgs.id = org_id "
        f"WHERE {column} = ?",
        value,
    )
    if row is None:
        return None
    key_id, org_id, org, name, scopes, agent_id, person, groups, *rest = row
    policies, agents, expires_at, has_limits = rest
    if has_limits:
        require_valid(tx, key_id)
    return Key(
        id=key_id,
        org_id=org_id,
        org=org,
        name=name,
        scopes=tuple(scopes.split()),
        effective_scopes=implied_by(scopes.split()),
        agent_id=agent_id,
        person=person,
        groups=tuple(json.decode(groups or "[]")),
        expires_at=expires_at,
        policies=policies and tuple(json.decode(policies)),
        agents=agents and tuple(json.decode(agents)),
    )


def _valid_person(tx: Tx, person_id: int) -> Key | None:
    row = tx.one(
        "SELECT org_id, slug, handle, scopes, group_names FROM people "
        "JOIN orgs ON orgs.id = org_id WHERE people.id = ? AND signed_in_at IS NOT NULL",
        person_id,
    )
    if row is None:
        return None
    require_valid(tx, person_id)
    org_id, org, handle, scopes, groups = row
    return Key(
        id=person_id,
        org_id=org_id,
        org=org,
        name=handle,
        scopes=tuple(scopes.split()),
        effective_scopes=implied_by(scopes.split()),
        agent_id=None,
        person=handle,
        groups=tuple(json.decode(groups)),
        signed_in=True,
    )


def _found(key: Key | None) -> Key:
    if key is None:
        raise unknown_key()
    return key

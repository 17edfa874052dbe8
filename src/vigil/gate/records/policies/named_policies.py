"""What a key does with policies: pushes, deletes, shows and lists them.

A key with the scope `policy` sees only the names that it is bound to. It changes a policy only if
both the new version and the one in force stay within its agents, so no other agent's verdict moves.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256

from msgspec import Raw, Struct, json
from msgspec.structs import asdict

from vigil.db.engine import Row
from vigil.db.tx import Tx
from vigil.errors import Conflict, Forbidden, NotFound
from vigil.gate.policy import NO_POLICY, Mode, Policy, covers
from vigil.gate.records.policies.versions import (
    DEFAULT_NAME,
    KeptCounter,
    NewVersion,
    PolicyInForce,
    policies_in_force,
    remove_policy,
    store_version,
)
from vigil.ledger.store import Head
from vigil.orgs.keys import ANY_AGENT, Key, lock_as
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_optional_time, format_time, parse_duration

MAX_POLICIES = 100

# It raises unless the caller expects what is there. It is given the digest that `get_policy` shows,
# and whether that policy is a stored one.
Precondition = Callable[[str | None, bool], None]

_COLUMNS = "digest, name, mode, agents, counters, ledger_seq, created_by, created_at, ended_at"


class PolicyVersion(Struct):
    policy_digest: str
    name: str
    mode: Mode
    agents: list[str]
    counters: list[str]
    ledger_seq: int | None  # This and the next two are null while no policy is set.
    created_by: str | None
    created_at: str | None
    ended_at: str | None  # This is when it was replaced or deleted.


class PolicyView(PolicyVersion):
    policy: Raw
    source: str  # This is the policy as it was written, with its comments.

    @property
    def etag(self) -> str:
        return f'"{self.policy_digest}"'


class PolicySet(Struct):
    """`new_counters` names the counters that start at zero."""

    policy_digest: str
    name: str
    mode: Mode
    previous_digest: str | None
    new_counters: list[str]


def check_push(tx: Tx, key: Key, name: str, precondition: Precondition) -> PolicyInForce | None:
    """Makes the checks that need no document, and returns the version that would be replaced."""
    in_force = policies_in_force(tx, key.org_id)
    previous = in_force.get(name)
    _require_own(key, name, previous)
    if previous is None and len(in_force) >= MAX_POLICIES:
        raise Conflict(f"an org can have at most {MAX_POLICIES} policies; delete one first")
    precondition(_shown_digest(in_force, name), previous is not None)
    return previous


def push_policy(
    tx: Tx, key: Key, name: str, policy: Policy, source: bytes, precondition: Precondition
) -> PolicySet:
    head = lock_as(tx, key)
    previous = check_push(tx, key, name, precondition)
    mode, agents = policy.fields.mode, policy.fields.agents or [ANY_AGENT]
    if beyond := reach_beyond(key, agents):
        raise Forbidden(f"agents: {beyond}; name only those under `agents` in the policy")
    earlier = previous.counters if previous else {}
    counters = _kept_counters(head, policy, earlier)
    stored = "SELECT 1 FROM policies WHERE org_id = ? AND ledger_seq = ? AND source = ?"
    if not (previous and tx.one(stored, key.org_id, previous.ledger_seq, source)):
        version = NewVersion(
            digest=policy.digest,
            document=policy.document,
            source=source,
            name=name,
            mode=mode,
            agents=json.encode(agents).decode(),
            counters=json.encode(counters).decode(),
        )
        store_version(head, key.name, version)
    earlier_ids = {counter.id for counter in earlier.values()}
    new = [each for each, counter in counters.items() if counter.id not in earlier_ids]
    return PolicySet(policy.digest, name, mode, previous.digest if previous else None, new)


def delete_policy(tx: Tx, key: Key, name: str, precondition: Precondition) -> PolicyVersion:
    head = lock_as(tx, key)
    previous = policies_in_force(tx, key.org_id).get(name)
    _require_own(key, name, previous)
    if previous is None:
        raise _not_in_force(name)
    precondition(previous.digest, True)
    remove_policy(head, key.name, name)
    return list_versions(tx, key, name, PageQuery(limit=1)).items[0]


def get_policy(tx: Tx, key: Key, name: str | None, digest: str | None) -> PolicyView:
    """Without a name, a digest is looked for under every name that the key may read."""
    if digest is None:
        name = name or DEFAULT_NAME
        key.require_policy(name)
        digest = _shown_digest(policies_in_force(tx, key.org_id), name)
        if digest is None:
            raise _not_in_force(name)
    named, names = _readable(key, name)
    # The `+ 0` keeps the planner on the index of digests, and off a scan of every version.
    row = tx.one(
        f"SELECT document, source, {_COLUMNS} FROM policies WHERE org_id = ? AND ledger_seq = ("
        f"SELECT ledger_seq FROM policies WHERE digest = ? AND org_id = ? {named} "
        "ORDER BY ended_at IS NULL DESC, ledger_seq + 0 DESC LIMIT 1)",
        *(key.org_id, digest, key.org_id, *names),
    )
    if row:
        document, source, *rest = row
        text = source.decode("utf-8-sig", errors="replace")
        return PolicyView(**asdict(_version(tuple(rest))), policy=Raw(document), source=text)
    if digest != NO_POLICY.digest or name not in (None, DEFAULT_NAME):
        raise NotFound(f"there is no policy with the digest {digest}")
    return PolicyView(
        policy_digest=digest,
        name=DEFAULT_NAME,
        mode="enforce",
        agents=[ANY_AGENT],
        counters=[],
        ledger_seq=None,
        created_by=None,
        created_at=None,
        ended_at=None,
        policy=Raw(NO_POLICY.document),
        source=NO_POLICY.document.decode(),
    )


def list_policies(tx: Tx, key: Key, query: PageQuery) -> Page[PolicyVersion]:
    named, names = _readable(key, None)
    # The `+ 0` keeps the planner on the index of versions in force, and off a scan of all.
    rest = f"AND ended_at IS NULL {named} AND ledger_seq + 0 < ? ORDER BY ledger_seq + 0"
    return _page(tx, key, rest, names, query)


def list_versions(tx: Tx, key: Key, name: str, query: PageQuery) -> Page[PolicyVersion]:
    key.require_policy(name)
    return _page(tx, key, "AND name = ? AND ledger_seq < ? ORDER BY ledger_seq", [name], query)


def reach_beyond(key: Key, globs: Sequence[str]) -> str | None:
    """Says how the globs reach past the key's agents, if they do.

    A glob is read as an agent's id. Only a `*` of the key's can match its `*`, and then that also
    matches whatever the `*` stands for.
    """
    for glob in globs:
        if key.agents and not covers(key.agents, glob):
            covered = "every agent" if glob == ANY_AGENT else repr(glob)
            return f"it covers {covered}, and {key.name!r} is bound to {', '.join(key.agents)}"
    return None


def _shown_digest(in_force: dict[str, PolicyInForce], name: str) -> str | None:
    """An org with no policy at all is shown the built-in one, under the default name."""
    if not in_force and name == DEFAULT_NAME:
        return NO_POLICY.digest
    return in_force[name].digest if name in in_force else None


def _not_in_force(name: str) -> NotFound:
    return NotFound(f"no policy named {name!r} is in force; `vigil policy list` shows which are")


def _require_own(key: Key, name: str, in_force: PolicyInForce | None) -> None:
    key.require_policy(name)
    if in_force and (beyond := reach_beyond(key, in_force.agents)):
        raise Forbidden(f"the policy in force is wider than the key: {beyond}; ask an admin")


def _kept_counters(
    head: Head, policy: Policy, earlier: dict[str, KeptCounter]
) -> dict[str, KeptCounter]:
    counters = {}
    for name, counter in sorted(policy.fields.counters.items()):
        definition = sha256(json.encode([counter.add, counter.per])).hexdigest()
        same = name in earlier and earlier[name].definition == definition
        counters[name] = KeptCounter(
            id=earlier[name].id if same else head.next_object_id(),
            definition=definition,
            over=parse_duration(counter.over, "over") if counter.over else None,
        )
    return counters


def _readable(key: Key, name: str | None) -> tuple[str, Sequence[str]]:
    """A condition, with its values, for this name or else for all that the key may read."""
    if name:
        key.require_policy(name)
    names = [name] if name else key.policies or ()
    # The `|| ''` keeps the planner off the index of names, which has every version of each.
    return f"AND name || '' IN ({', '.join('?' * len(names))})" if names else "", names


def _page(
    tx: Tx, key: Key, rest: str, names: Sequence[str], query: PageQuery
) -> Page[PolicyVersion]:
    rows = tx.all(
        f"SELECT {_COLUMNS} FROM policies WHERE org_id = ? {rest} DESC LIMIT ?",
        *(key.org_id, *names, query.before, query.limit + 1),
    )
    versions = [_version(row) for row in rows]
    return page_of(versions, [version.ledger_seq or 0 for version in versions], query.limit)


def _version(row: Row) -> PolicyVersion:
    digest, name, mode, agents, counters, seq, by, created_at, ended_at = row
    return PolicyVersion(
        policy_digest=digest,
        name=name,
        mode=mode,
        agents=json.decode(agents),
        counters=list(json.decode(counters)),
        ledger_seq=seq,
        created_by=by,
        created_at=format_time(created_at),
        ended_at=format_optional_time(ended_at),
    )

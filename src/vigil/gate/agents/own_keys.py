"""Makes keys. An admin makes any key, and a member only keys for agents of their own.

The limits keep a member from leaving an agent's record behind by starting a new agent.
"""

from itertools import count

from msgspec.structs import replace

from vigil.db.tx import Tx
from vigil.errors import Conflict, Forbidden, Invalid
from vigil.ledger.store import Head
from vigil.orgs.key_registry import CreatedKey, NewKey, is_name_taken, issue_key
from vigil.orgs.keys import Key, lock_as
from vigil.orgs.owners import agent_prefix, owned_agents, owned_by, owner_of
from vigil.orgs.people import same_person
from vigil.orgs.validity import IN_FORCE
from vigil.times import DAY

MOST_KEYS = 10
MOST_AGENTS = 20
MOST_KEYS_A_DAY = 30


def create_key(tx: Tx, caller: Key, new: NewKey) -> CreatedKey:
    head, person = lock_as(tx, caller), caller.person
    if person and _is_own(person, new):
        own = _checked(head, person, new)
        return issue_key(head, own, caller.name, maker=caller, made_as="member")
    if person and "admin" not in caller.effective_scopes:
        raise Forbidden(
            "a member makes only keys with the scope agent and no groups, for themselves, and "
            f"with an agent_id that starts with {agent_prefix(person)!r}"
        )
    caller.require("admin")
    return issue_key(head, new, caller.name, maker=caller)


def _is_own(person: str, new: NewKey) -> bool:
    return (
        set(new.scopes) == {"agent"}
        and (new.agent_id or "").startswith(agent_prefix(person))
        and same_person(new.person or person, person)
        and new.groups is None
    )


def _checked(head: Head, person: str, new: NewKey) -> NewKey:
    prefix, agent_id = agent_prefix(person), new.agent_id or ""
    if agent_id == prefix:
        raise Invalid(f"agent_id: add a name for the agent, as in {prefix + 'laptop'!r}")
    _require_none_collapsed(head, person)
    _require_room_for_a_key(head, person)
    if owner_of(head.tx, head.org_id, agent_id) != person:
        _require_unused(head, agent_id)
        _require_room_for_an_agent(head, person)
    # Under the prefix, a key's name can neither pass for someone else's nor take it from them.
    name = prefix + new.name.removeprefix(prefix)
    return replace(new, name=_free_name(head, name), person=person)


def _require_none_collapsed(head: Head, person: str) -> None:
    if agent_id := head.tx.value(
        f"SELECT id FROM agents WHERE {owned_by('id')} AND org_id = ? AND collapsed_at IS NOT NULL",
        *(head.org_id, person, head.org_id),
    ):
        raise Forbidden(
            f"your agent {agent_id!r} is collapsed, so you can make no key until an admin "
            "restores it"
        )


def _require_room_for_a_key(head: Head, person: str) -> None:
    tx, prefix = head.tx, agent_prefix(person)
    own = "FROM api_keys WHERE person = ? AND org_id = ? AND substr(agent_id, 1, ?) = ?"
    params = person, head.org_id, len(prefix), prefix
    if tx.value(f"SELECT count(*) {own} AND {IN_FORCE}", *params, tx.now) >= MOST_KEYS:
        raise Conflict(f"you have {MOST_KEYS} keys, which is the most; revoke one first")
    recent = tx.value(f"SELECT count(*) {own} AND created_at > ?", *params, tx.now - DAY)
    if recent >= MOST_KEYS_A_DAY:
        raise Conflict(f"you have made {MOST_KEYS_A_DAY} keys in a day, which is the most")


def _require_unused(head: Head, agent_id: str) -> None:
    if head.tx.one(
        "SELECT 1 FROM agents WHERE id = ? AND org_id = ? "
        "UNION ALL SELECT 1 FROM api_keys WHERE agent_id = ? AND org_id = ?",
        *(agent_id, head.org_id) * 2,
    ):
        raise Conflict(f"agent_id: {agent_id!r} exists and is not yours; choose another")


def _require_room_for_an_agent(head: Head, person: str) -> None:
    owned = owned_agents(head.tx, head.org_id, person)
    if sum(agent_id.startswith(agent_prefix(person)) for agent_id in owned) >= MOST_AGENTS:
        raise Conflict(
            f"agent_id: you have made {MOST_AGENTS} agents, which is the most; "
            "make the key for one of them"
        )


def _free_name(head: Head, name: str) -> str:
    """A name is never used twice, so a later key for the same machine gets a number."""
    numbered = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(each for each in numbered if not is_name_taken(head, each))

"""Which actions a caller may see.

An action *concerns* a member if it is a call of their own agent, or a hold that names their group.
"""

from itertools import chain

from vigil.db.engine import Bulk
from vigil.db.tx import Tx
from vigil.gate.records.action_search import Filters, newest_ids
from vigil.orgs.keys import ANY_AGENT, Key
from vigil.orgs.owners import owned_agents, owned_by

_OWNED = Bulk(
    "id bigint",
    "SELECT id FROM actions WHERE id IN (SELECT id FROM batch) AND org_id = ? "
    f"AND ({owned_by('agent_id')}) IS TRUE",
)
_NAMED_GROUPS = Bulk(
    "name text",
    "SELECT name FROM batch "
    "WHERE (SELECT 1 FROM hold_groups WHERE group_name = name AND org_id = ? LIMIT 1) = 1",
)
_NAMING = Bulk(
    "id bigint",
    "SELECT id FROM batch "
    "WHERE (SELECT 1 FROM hold_groups WHERE group_name = ? AND org_id = ? AND action_id = id) = 1",
)


def readable_ids(tx: Tx, key: Key, ids: list[int]) -> set[int]:
    """Those of these actions whose arguments the caller may read."""
    if "review" in key.effective_scopes:
        return set(ids)
    return _concerning(tx, key, ids) if "member" in key.effective_scopes else set()


def newest_visible(tx: Tx, key: Key, filters: Filters, before: int, limit: int) -> list[int]:
    searches: list[Filters | None] = []
    if "read" in key.effective_scopes or key.agent_id == ANY_AGENT:
        searches = [filters]
    elif key.agent_id:
        searches = [filters.of_agent(key.agent_id)]
    elif "member" in key.effective_scopes:
        searches = [filters.of_agent(each) for each in owned_agents(tx, key.org_id, key.person)]
        if groups := _named_groups(tx, key):
            searches.append(filters._replace(groups=groups))
    found = (newest_ids(tx, key.org_id, search, before, limit) for search in searches if search)
    return sorted(set(chain.from_iterable(found)), reverse=True)[:limit]


def _concerning(tx: Tx, member: Key, ids: list[int]) -> set[int]:
    rows = [(action_id,) for action_id in ids]
    found = tx.bulk(_OWNED, rows, member.org_id, member.org_id, member.person)
    for group in _named_groups(tx, member):
        found += tx.bulk(_NAMING, rows, group, member.org_id)
    return {action_id for (action_id,) in found}


def _named_groups(tx: Tx, member: Key) -> tuple[str, ...]:
    """A person can be in hundreds of groups, of which holds name only a few."""
    rows = tx.bulk(_NAMED_GROUPS, [(name,) for name in set(member.groups)], member.org_id)
    return tuple(name for (name,) in rows)

"""An org's mapping from the provider's groups to scopes."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from vigil.db.tx import Tx
from vigil.errors import NotFound
from vigil.fields import Name
from vigil.ledger.store import Head
from vigil.orgs.scopes import PersonScope
from vigil.pages import Page, PageQuery, page_of

GroupScopes = dict[str, list[PersonScope]]


class GroupQuery(Struct, forbid_unknown_fields=True):
    name: Name


class NewMapping(Struct, forbid_unknown_fields=True):
    scopes: Annotated[list[PersonScope], Meta(min_length=1, max_length=5)]


class GroupView(Struct):
    name: str
    scopes: list[PersonScope]


def group_scopes(tx: Tx, org_id: int) -> GroupScopes:
    rows = tx.all("SELECT name, scopes FROM group_scopes WHERE org_id = ?", org_id)
    return {name: scopes.split() for name, scopes in rows}


def scopes_of(groups: Iterable[str], mapping: GroupScopes) -> list[PersonScope]:
    return sorted({scope for group in groups for scope in mapping.get(group, ())})


def orgs_that_map(tx: Tx, groups: Iterable[str]) -> dict[str, int]:
    """Their ids, by slug."""
    wanted = set(groups)
    rows = tx.all(
        "SELECT slug, org_id, name FROM group_scopes JOIN orgs ON orgs.id = org_id ORDER BY slug"
    )
    return {slug: org_id for slug, org_id, name in rows if name in wanted}


def map_group(head: Head, by: str, name: str, scopes: Iterable[PersonScope]) -> GroupView:
    """`people.follow_mapping` must come next, as it must after `unmap_group`."""
    view = GroupView(name, sorted(set(scopes)))
    if group_scopes(head.tx, head.org_id).get(name) != view.scopes:
        head.tx.run(
            "INSERT INTO group_scopes VALUES (?, ?, ?, ?) "
            "ON CONFLICT (org_id, name) DO UPDATE SET scopes = excluded.scopes",
            *(head.next_object_id(), head.org_id, name, " ".join(view.scopes)),
        )
        head.append("group.mapped", {"by": by, "group": name, "scopes": view.scopes})
    return view


def unmap_group(head: Head, by: str, name: str) -> GroupView:
    sql = "DELETE FROM group_scopes WHERE org_id = ? AND name = ? RETURNING scopes"
    scopes = head.tx.value(sql, head.org_id, name)
    if scopes is None:
        raise NotFound(f"name: the group {name!r} is not mapped")
    head.append("group.unmapped", {"by": by, "group": name})
    return GroupView(name, scopes.split())


def list_groups(tx: Tx, org_id: int, query: PageQuery) -> Page[GroupView]:
    rows = tx.all(
        "SELECT id, name, scopes FROM group_scopes WHERE org_id = ? AND id < ? "
        "ORDER BY id DESC LIMIT ?",
        *(org_id, query.before, query.limit + 1),
    )
    views = [GroupView(name, scopes.split()) for _, name, scopes in rows]
    return page_of(views, [place for place, _, _ in rows], query.limit)

"""Finds the newest actions that match some filters, by walking the index of the rarest one.

A planner cannot know that one tool among many is rare, so the statements leave it no choice.
"""

from itertools import chain
from typing import NamedTuple

from vigil.db.tx import Tx

_SAMPLE = 1000
# A test is a condition on `actions`, in which `{}` stands for the accepted values.
_REVIEW = (
    "(SELECT review FROM holds WHERE holds.org_id = actions.org_id AND action_id = id) IN ({})"
)
_GROUP = (
    "EXISTS (SELECT 1 FROM hold_groups AS named "
    "WHERE group_name IN ({}) AND named.org_id = actions.org_id AND action_id = id)"
)


class Filters(NamedTuple):
    equal: dict[str, object]  # These are columns of `actions`, with their values.
    reviews: list[object]  # If there are any, only holds in one of these states match.
    groups: tuple[object, ...] = ()  # If there are any, only holds that name one of them match.

    def of_agent(self, agent_id: str) -> "Filters | None":
        """Returns None if they already ask for another agent."""
        if self.equal.get("agent_id", agent_id) != agent_id:
            return None
        return self._replace(equal=self.equal | {"agent_id": agent_id})


class _Range(NamedTuple):
    """The entries of one index that have these values in its first columns."""

    table: str
    values: dict[str, object]

    def newest(
        self, tx: Tx, before: int, limit: int, tests: dict[str, list[object]], skip: int = 0
    ) -> list[int]:
        own_id, join = "id" if self.table == "actions" else "action_id", ""
        if tests and self.table != "actions":
            join = f"JOIN actions ON actions.org_id = {self.table}.org_id AND id = action_id"
        columns = [f"{self.table}.{name}" for name in (*self.values, own_id)]
        row = f"({', '.join(columns)})", f"({_marks(len(columns))})"
        # Only one index has this order. With `=`, PostgreSQL could walk the primary key instead.
        conditions = [f"{columns[0]} IS NOT NULL", " < ".join(row), " > ".join(row)]
        # `IS TRUE` keeps the planner off the other columns' indexes.
        conditions += [f"({test.format(_marks(len(of)))}) IS TRUE" for test, of in tests.items()]
        rows = tx.all(
            f"SELECT {own_id} FROM {self.table} {join} "
            f"WHERE {' AND '.join(conditions)} ORDER BY {' DESC, '.join(columns)} DESC "
            "LIMIT ? OFFSET ?",
            *(*self.values.values(), before, *self.values.values(), 0),
            *(*chain.from_iterable(tests.values()), limit, skip),
        )
        return [action_id for (action_id,) in rows]


def newest_ids(tx: Tx, org_id: int, filters: Filters, before: int, limit: int) -> list[int]:
    equal, reviews, groups = filters
    tests = {_column(name): [value] for name, value in equal.items()}
    # Each way to search has some ranges to walk, and is found under the tests that they settle.
    ways: dict[tuple[str, ...], list[_Range]] = {
        (_column(name),): [_Range("actions", {name: value, "org_id": org_id})]
        for name, value in equal.items()
    }
    if reviews:
        tests[_REVIEW] = reviews
        agent = {name: value for name, value in equal.items() if name == "agent_id"}
        ways[_REVIEW, *(_column(name) for name in agent)] = [
            _Range("holds", {**agent, "review": review, "org_id": org_id}) for review in reviews
        ]
    if groups:
        tests[_GROUP] = list(groups)
        ways[_GROUP,] = [
            _Range("hold_groups", {"group_name": group, "org_id": org_id}) for group in groups
        ]
    if not ways:
        ways[()] = [_Range("actions", {"org_id": org_id})]
    settled = max(ways, key=len)
    if len(settled) < len(tests):
        settled = min(ways, key=lambda way: max(_density(tx, one, before) for one in ways[way]))
    rest = {test: values for test, values in tests.items() if test not in settled}
    found = chain.from_iterable(one.newest(tx, before, limit, rest) for one in ways[settled])
    return sorted(set(found), reverse=True)[:limit]


def _density(tx: Tx, entries: _Range, before: int) -> int:
    """The id at which a sample of the entries ends. The lower it is, the rarer they are."""
    return next(iter(entries.newest(tx, before, 1, {}, skip=_SAMPLE)), 0)


def _column(name: str) -> str:
    return f"actions.{name} IN ({{}})"


def _marks(count: int) -> str:
    return ", ".join("?" * count)

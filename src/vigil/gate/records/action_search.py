"""Finds the newest actions that match some filters, by walking the index of the rarest one.

A planner cannot know that one tool among many is rare, so the statements leave it no choice.
"""

from itertools import chain
from typing import NamedTuple

from vigil.db.tx import Tx

_SAMPLE = 1000
_JOIN = "JOIN actions ON actions.org_id = holds.org_id AND id = action_id"
_REVIEW = "(SELECT review FROM holds WHERE holds.org_id = actions.org_id AND action_id = id)"


class _Range(NamedTuple):
    """The entries of one index that have these values in its first columns."""

    table: str
    values: dict[str, object]

    def newest(
        self, tx: Tx, before: int, limit: int, tests: dict[str, list[object]], skip: int = 0
    ) -> list[int]:
        """Each of `tests` is a column of `actions` or an expression, and its accepted values."""
        own_id = "action_id" if self.table == "holds" else "id"
        columns = [f"{self.table}.{name}" for name in (*self.values, own_id)]
        row = f"({', '.join(columns)})", f"({_marks(len(columns))})"
        # Only one index has this order. With `=`, PostgreSQL could walk the primary key instead.
        conditions = [f"{columns[0]} IS NOT NULL", " < ".join(row), " > ".join(row)]
        # `IS TRUE` keeps the planner off the other columns' indexes.
        conditions += [f"({test} IN ({_marks(len(of))})) IS TRUE" for test, of in tests.items()]
        rows = tx.all(
            f"SELECT {own_id} FROM {self.table} {_JOIN if tests and self.table == 'holds' else ''} "
            f"WHERE {' AND '.join(conditions)} ORDER BY {' DESC, '.join(columns)} DESC "
            "LIMIT ? OFFSET ?",
            *(*self.values.values(), before, *self.values.values(), 0),
            *(*chain.from_iterable(tests.values()), limit, skip),
        )
        return [action_id for (action_id,) in rows]


def newest_ids(
    tx: Tx, org_id: int, equal: dict[str, object], reviews: list[object], before: int, limit: int
) -> list[int]:
    """`equal` has columns of `actions`, and `reviews` any states of which a hold must have one."""
    tests = {f"actions.{name}": [value] for name, value in equal.items()}
    # Each way to search has some ranges to walk, and is found under the tests that they settle.
    ways: dict[tuple[str, ...], list[_Range]] = {
        (f"actions.{name}",): [_Range("actions", {name: value, "org_id": org_id})]
        for name, value in equal.items()
    }
    if reviews:
        tests[_REVIEW] = reviews
        agent = {name: value for name, value in equal.items() if name == "agent_id"}
        ways[_REVIEW, *(f"actions.{name}" for name in agent)] = [
            _Range("holds", {**agent, "review": review, "org_id": org_id}) for review in reviews
        ]
    if not ways:
        ways[()] = [_Range("actions", {"org_id": org_id})]
    settled = max(ways, key=len)
    if len(settled) < len(tests):
        settled = min(ways, key=lambda way: max(_density(tx, one, before) for one in ways[way]))
    rest = {test: values for test, values in tests.items() if test not in settled}
    found = chain.from_iterable(one.newest(tx, before, limit, rest) for one in ways[settled])
    return sorted(found, reverse=True)[:limit]


def _density(tx: Tx, entries: _Range, before: int) -> int:
    """The id at which a sample of the entries ends. The lower it is, the rarer they are."""
    return next(iter(entries.newest(tx, before, 1, {}, skip=_SAMPLE)), 0)


def _marks(count: int) -> str:
    return ", ".join("?" * count)

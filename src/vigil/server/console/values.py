"""Lays out an agent's JSON for a reviewer: one row a value, with its path and its type.

No value can pass for another or for structure, as each has a cell of its own. Whatever does not
fit is counted, and no single argument can crowd out the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from msgspec import Raw

from vigil.jsontext import encode, parse
from vigil.visible import visible

MOST_ROWS = 300
MOST_CHARACTERS = 40_000

_SHORT = 200  # so many characters of a value or a path are always shown
_LINE, _FEW_LINES = 40, 8  # These are measured as on a phone.
_KINDS = {bool: "boolean", type(None): "null", dict: "empty object", list: "empty list"}

Path = tuple[str | int, ...]


@dataclass
class Row:
    path: str
    kind: str
    text: str
    cut: int = 0  # characters left out
    path_cut: bool = False


@dataclass
class Values:
    rows: list[Row] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)  # arguments with more values than rows
    left_out: int = 0  # whole arguments

    @property
    def whole(self) -> bool:
        cut = any(row.cut or row.path_cut for row in self.rows)
        return not (cut or self.unfinished or self.left_out)

    @property
    def hides(self) -> bool:
        return any(hidden_in(row.path + row.text) for row in self.rows)


def lay_out(raw: Raw) -> Values | None:
    """None where the JSON is withheld or erased."""
    members = parse(bytes(raw))
    if members is None:
        return None
    values = Values(left_out=max(0, len(members) - MOST_ROWS))
    counts = {
        name: sum(1 for _ in islice(_leaves((), value), MOST_ROWS + 1))
        for name, value in islice(members.items(), MOST_ROWS)
    }
    rows_each = _fair_share(list(counts.values()), MOST_ROWS)
    arguments = []
    for name, count in counts.items():
        leaves = islice(_leaves((name,), members[name]), rows_each)
        arguments.append([_row(path, value) for path, value in leaves])
        if count > rows_each:
            values.unfinished.append(_path_text((name,))[:_SHORT])
    # Long ones go last, so that a message's body does not bury its recipient.
    values.rows = [row for rows in sorted(arguments, key=_is_long) for row in rows]
    room = max(_SHORT, _fair_share([len(row.text) for row in values.rows], MOST_CHARACTERS))
    for row in values.rows:
        row.text, row.cut = row.text[:room], max(0, len(row.text) - room)
    return values


def hidden_in(text: str) -> set[str]:
    """Line breaks and tabs do not count: pages draw them as they are, with a sign."""
    if visible(text, keep="\n\t") == text:
        return set()
    return {character for character in set(text) if visible(character, keep="\n\t") != character}


def _is_long(rows: list[Row]) -> bool:
    lines = sum(1 + row.text.count("\n") + len(row.text) // _LINE for row in rows)
    return lines > _FEW_LINES


def _fair_share(needs: list[int], room: int) -> int:
    """The most that each may have, when what the small ones leave goes to the large ones."""
    for served, need in enumerate(sorted(needs)):
        share = room // (len(needs) - served)
        if need > share:
            return share
        room -= need
    return max(needs, default=0)


def _leaves(path: Path, value: Any) -> Iterator[tuple[Path, Any]]:
    if value and isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves((*path, step), inner)
    else:
        yield path, value


def _row(path: Path, value: Any) -> Row:
    name = _path_text(path)
    if isinstance(value, str):
        kind, text = "text", value
    else:
        kind, text = _KINDS.get(type(value), "number"), encode(value).decode()
    if len(name) > _SHORT:
        return Row(f"{name[: _SHORT // 2]}…{name[-_SHORT // 2 :]}", kind, text, path_cut=True)
    return Row(name, kind, text)


def _path_text(path: Path) -> str:
    """`a.b[0]`. An odd key is quoted, so that the key "a.b" differs from `b` inside `a`."""
    steps = [step[: _SHORT + 2] if isinstance(step, str) else step for step in path]
    return "".join(
        f".{step}"
        if isinstance(step, str) and step.isascii() and step.isidentifier()
        else f"[{encode(step).decode()}]"
        for step in steps
    ).removeprefix(".")

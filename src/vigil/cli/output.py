"""Prints for people and for scripts. Every value is shown as text, never as markup or escapes."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from vigil.visible import visible

Column = str | Callable[[Any], object]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
limit_option = click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    default=50,
    show_default=True,
    help="Most rows to show.",
)

_COLOURS = {
    **dict.fromkeys(("pass", "released", "delivered", "active"), "green"),
    **dict.fromkeys(("alert", "ask", "hold", "pending", "escalated"), "yellow"),
    **dict.fromkeys(("deny", "collapse", "collapsed", "rejected", "dead", "failing"), "red"),
}
_STYLED = {word: click.style(word, fg=colour) for word, colour in _COLOURS.items()}
_WIDEST_COLUMN = 60  # a longer value pushes its own row along, and no other


def json_text(value: object, indent: int = 2) -> str:
    """Numbers keep every digit. With an indent of 0 it is one line."""
    from msgspec.json import format

    from vigil.jsontext import encode

    return format(encode(value), indent=indent).decode()


def print_json(value: object, indent: int = 2) -> None:
    """In ASCII, so that nothing in it can drive a terminal."""
    click.echo(re.sub(r"[^\n -~]+", lambda run: json.dumps(run[0])[1:-1], json_text(value, indent)))


def say(message: str, *, err: bool = False) -> None:
    click.echo(visible(message, keep="\n\t"), err=err)


def report(result: object, message: str, *, as_json: bool) -> None:
    """The outcome of a change: the server's answer for scripts, one line for people."""
    if as_json:
        print_json(result)
    else:
        say(visible(message))


def time_column(key: str) -> Column:
    return lambda row: row[key] and f"{row[key][:19]}Z"


def print_table(
    rows: Iterable[Any], columns: Mapping[str, Column], *, as_json: bool = False, empty: str
) -> None:
    """`columns` maps each heading to a row's key, or to a function of the row.

    A row is one line and nothing is cut, so ids can be copied and `grep` works. Put the longest
    column last.
    """
    rows = list(rows)
    if as_json:
        print_json(rows)
        return
    if not rows:
        say(empty, err=True)
        return
    padded = [
        _padded([title, *(_text(row.get(of) if isinstance(of, str) else of(row)) for row in rows)])
        for title, of in columns.items()
    ]
    heading, *body = ("  ".join(line).rstrip() for line in zip(*padded, strict=True))
    click.echo("\n".join([click.style(heading, bold=True), *body]))


def print_detail(item: Mapping[str, object], *, as_json: bool = False) -> None:
    """One field a line, in full; objects are indented JSON."""
    if as_json:
        print_json(item)
        return
    width = max(map(len, item), default=0) + 2
    for name, value in item.items():
        text = _coloured(_text(value, indent=2)).replace("\n", "\n" + " " * width)
        click.echo(click.style(visible(name).ljust(width), bold=True) + text)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`. Standard error gets a bar if it is a terminal, else a last line."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(
        *columns, TimeElapsedColumn(), console=Console(stderr=True), redirect_stdout=False
    )
    with bar:
        task = bar.add_task(visible(label), total=total)
        yield lambda count: bar.advance(task, count)


def _padded(cells: list[str]) -> list[str]:
    from rich.cells import cell_len

    lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
    width = min(max(lengths), _WIDEST_COLUMN)
    return [_coloured(cell) + " " * (width - n) for cell, n in zip(cells, lengths, strict=True)]


def _text(value: object, indent: int = 0) -> str:
    if value is None or value == []:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        value = ", ".join(value)
    if isinstance(value, dict | list):
        return visible(json_text(value, indent), keep="\n")
    return visible(str(value))


def _coloured(text: str) -> str:
    return _STYLED.get(text, text)

"""Prints for people and for scripts. Every value is shown as text, never as markup or escapes."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from vigil.visible import visible

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Column = str | Callable[[Any], object]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
limit_option = click.option(
    "--limit", type=click.IntRange(min=1), default=50, show_default=True, help="Most rows to show."
)

_COLOURS = {
    **dict.fromkeys(("pass", "released", "delivered", "active"), "green"),
    **dict.fromkeys(("alert", "hold", "pending", "escalated"), "yellow"),
    **dict.fromkeys(("deny", "collapse", "collapsed", "rejected", "dead"), "red"),
}
_UNWRAPPED = 1_000_000


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def say(message: str, *, err: bool = False) -> None:
    click.echo(visible(message, keep="\n\t"), err=err)


def print_table(
    rows: Iterable[Any], columns: Mapping[str, Column], *, as_json: bool = False, empty: str
) -> None:
    """`columns` maps each heading to a row's key, or to a function of the row."""
    rows = list(rows)
    if as_json:
        print_json(rows)
    elif rows:
        cells = [
            [_text(row.get(of) if isinstance(of, str) else of(row)) for of in columns.values()]
            for row in rows
        ]
        _print_grid(list(columns), cells, show_header=True)
    else:
        say(empty, err=True)


def print_detail(item: Mapping[str, object], *, as_json: bool = False) -> None:
    """One field a line, in full; objects are indented JSON."""
    if as_json:
        print_json(item)
    else:
        cells = [[_text(name, "bold"), _text(value, indent=2)] for name, value in item.items()]
        _print_grid(["", ""], cells, show_header=False)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`. Standard error gets a bar if it is a terminal, else a last line."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, TimeElapsedColumn(), console=_console(err=True), redirect_stdout=False)
    with bar:
        task = bar.add_task(visible(label), total=total)
        yield lambda count: bar.advance(task, count)


def _console(*, err: bool = False) -> "Console":
    from rich.console import Console

    # In a pipe, a row stays on one line for grep.
    width = None if err or sys.stdout.isatty() else _UNWRAPPED
    return Console(stderr=err, width=width, markup=False, emoji=False, highlight=False)


def _print_grid(headings: list[str], rows: list[list["Text"]], *, show_header: bool) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=show_header)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = _console()
    with console.capture() as capture:
        console.print(table)
    # Without their padding, or one long value would make every line as long.
    for line in capture.get().splitlines():
        click.echo(line.rstrip())


def _text(value: object, style: str = "", indent: int | None = None) -> "Text":
    from rich.text import Text

    if value is None:
        return Text("-", "dim")
    if isinstance(value, bool):
        return Text("yes" if value else "no")
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        value = ", ".join(value)
    if isinstance(value, dict | list):
        return Text(visible(json.dumps(value, ensure_ascii=False, indent=indent), keep="\n"))
    return Text(visible(str(value)), style or _COLOURS.get(str(value), ""))

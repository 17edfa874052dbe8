"""Kinds of value that several commands take."""

import os
from collections.abc import Callable
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, get_args

import click

from vigil.errors import Invalid, Refusal
from vigil.webhooks.names import EVENT_NAMES


class OneOf(click.Choice[str]):
    """The values of one of the server's `Literal` types, which is imported only when needed."""

    def __init__(self, literal: str, *more: str) -> None:
        self._literal, self._more = literal, more
        self.case_sensitive = False

    @cached_property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self._more, *get_args(resolve_name(self._literal)))


FORMAT = OneOf("vigil.webhooks.names:Format")

note_option = click.option("--note", help="Why. It goes on the record, and into the event.")
webhook_argument = click.argument("webhook_id", type=int)


def event_option(purpose: str, *, multiple: bool = False) -> Callable[[Callable[..., None]], Any]:
    return click.option(
        "--event",
        "events" if multiple else "event",
        multiple=multiple,
        type=click.Choice(EVENT_NAMES),
        metavar="EVENT",
        help=f"{purpose}: {', '.join(EVENT_NAMES)}.{' Repeatable.' if multiple else ''}",
    )


def read_text(path: str) -> str:
    """A file's text; `-` is standard input."""
    try:
        with click.open_file(os.path.expanduser(path), encoding="utf-8-sig") as file:
            text: str = file.read()
    except UnicodeDecodeError:
        raise Invalid(f"{path}: not UTF-8 text; save it as UTF-8") from None
    return text


def indirect(text: str) -> str:
    """`env:NAME` and `file:PATH` stand for a value that must stay out of the process list."""
    source, _, name = text.partition(":")
    if source not in ("env", "file") or not name or name.startswith("//"):
        return text
    value = (os.environ.get(name, "") if source == "env" else read_text(name)).strip()
    if not value:
        raise Invalid(f"{text} is empty" + (" or not exported" if source == "env" else ""))
    return value


def json_object(text: str | None, flag: str) -> dict[str, Any]:
    from vigil.jsontext import parse

    source = indirect("{}" if text is None else text).encode()
    try:
        value = parse(source)
    except Refusal as refusal:
        raise Invalid(f"{flag}: {refusal}") from None
    if not isinstance(value, dict):
        raise Invalid(f"{flag}: give a JSON object, such as '{{\"amount\": 5}}'")
    return value

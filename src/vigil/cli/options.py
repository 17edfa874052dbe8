"""Kinds of value that several commands take."""

from collections.abc import Callable
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, get_args

import click

from vigil.errors import Invalid, Refusal
from vigil.events.names import EVENT_NAMES
from vigil.secret_settings import given_in, indirect


class OneOf(click.Choice[str]):
    """The values of one of the server's `Literal` types, which is imported only when needed."""

    def __init__(self, literal: str, *more: str) -> None:
        self._literal, self._more = literal, more
        self.case_sensitive = False

    @cached_property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self._more, *get_args(resolve_name(self._literal)))


class Setting(click.Option):
    """An option with a variable, which a file may have given a line end or a trailing space."""

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        return (super().resolve_envvar_value(ctx) or "").strip() or None


class SecretSetting(click.Option):
    """An option with a variable, either of which may say `env:NAME` or `file:PATH`."""

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        return given_in(str(self.envvar))

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        if isinstance(value, str):
            value = indirect(value, f"{self.opts[0]} or {self.envvar}")
        return super().type_cast_value(ctx, value)


FORMAT = OneOf("vigil.webhooks.formats:FormatName")

agents_option = click.option(
    "--agent", "agents", multiple=True, metavar="GLOB", help="Only these agents'. Repeatable."
)
rules_option = click.option(
    "--rule", "rules", multiple=True, metavar="GLOB", help="Only these rules'. Repeatable."
)
note_option = click.option("--note", help="Why. It goes on the record, and into the event.")
webhook_argument = click.argument("webhook_id", type=int)


def setting(
    flag: str, help: str, cls: type[click.Option] = Setting, **more: Any
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = f"VIGIL_{flag.removeprefix('--').replace('-', '_').upper()}"
    more.setdefault("show_default", True)
    return click.option(flag, cls=cls, envvar=variable, show_envvar=True, help=help, **more)


def event_option(purpose: str, *, multiple: bool = False) -> Callable[[Callable[..., None]], Any]:
    return click.option(
        "--event",
        "events" if multiple else "event",
        multiple=multiple,
        type=click.Choice(EVENT_NAMES),
        metavar="EVENT",
        help=f"{purpose}: {', '.join(EVENT_NAMES)}.{' Repeatable.' if multiple else ''}",
    )


def action_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Adds options that are named as the parameters of `GET /actions`."""
    for flag, value, purpose in (
        ("--conversation-id", "ID", "Only this conversation's. It needs the scope review."),
        ("--rule", "ID", "Only those that this rule decided."),
        ("--tool", "TOOL", "Only calls of this tool."),
    ):
        command = click.option(flag, metavar=value, help=purpose)(command)
    return command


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

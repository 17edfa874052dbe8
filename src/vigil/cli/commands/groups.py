"""`vigil groups`: what the identity provider's groups may do."""

from urllib.parse import urlencode

import click

from vigil.cli.options import OneOf
from vigil.cli.output import json_option, limit_option, print_table, report
from vigil.cli.remote import Remote


@click.group("groups")
def command() -> None:
    """Map the identity provider's groups to scopes.

    \b
    Example:
      vigil groups set finance --scope review
    """


@command.command("list")
@limit_option
@json_option
def list_groups(limit: int, as_json: bool) -> None:
    """List the groups that have scopes.

    \b
    Example:
      vigil groups list
    """
    print_table(
        Remote().items("/groups", limit=limit),
        {"Group": "name", "Scopes": "scopes"},
        as_json=as_json,
        empty="No group has a scope, so only keys can sign in.",
    )


@command.command("set")
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    required=True,
    type=OneOf("vigil.orgs.scopes:PersonScope"),
    help="What its members may do. Repeatable.",
)
@json_option
def set_scopes(name: str, scopes: tuple[str, ...], as_json: bool) -> None:
    """Give a group scopes, in place of those that it had.

    \b
    Example:
      vigil groups set finance --scope review
    """
    group = Remote().put(_path(name), {"scopes": scopes})
    report(group, f"Members of {name} now have {', '.join(group['scopes'])}.", as_json=as_json)


@command.command()
@click.argument("name")
@json_option
def remove(name: str, as_json: bool) -> None:
    """Take a group's scopes away, at once.

    \b
    Example:
      vigil groups remove finance
    """
    report(Remote().delete(_path(name)), f"The group {name} has no scopes now.", as_json=as_json)


def _path(name: str) -> str:
    return f"/groups?{urlencode({'name': name})}"

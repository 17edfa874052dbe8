"""`vigil people`: who has access, and the switch that takes it away."""

import click

from vigil.cli.output import json_option, limit_option, print_table, report, time_column
from vigil.cli.remote import Remote
from vigil.client.api import segment


@click.group("people")
def command() -> None:
    """List, disable and enable people.

    \b
    Example:
      vigil people disable reviewer@example.com
    """


@command.command("list")
@click.option("--search", metavar="TEXT", help="Only those whose handle or groups have this.")
@limit_option
@json_option
def list_people(search: str | None, limit: int, as_json: bool) -> None:
    """List those who have signed in, or whom a key names.

    \b
    Example:
      vigil people list
    """
    print_table(
        Remote().items("/people", limit=limit, search=search),
        {
            "Handle": "handle",
            "Status": "status",
            "Scopes": "scopes",
            "Signed in": time_column("signed_in_at"),
            "Keys": "keys",
            "Last used": time_column("last_used_at"),
            "Groups": "groups",
        },
        as_json=as_json,
        empty="Nobody has signed in, and no key names a person.",
    )


@command.command()
@click.argument("handle")
@json_option
def disable(handle: str, as_json: bool) -> None:
    """End a person's sessions and grants, and suspend their keys.

    \b
    Example:
      vigil people disable reviewer@example.com
    """
    person = Remote().post(f"/people/{segment(handle)}/disable")
    report(person, f"Disabled {person['handle']}, and suspended their keys.", as_json=as_json)


@command.command()
@click.argument("handle")
@json_option
def enable(handle: str, as_json: bool) -> None:
    """Let a disabled person sign in, and their keys work, again.

    \b
    Example:
      vigil people enable reviewer@example.com
    """
    person = Remote().post(f"/people/{segment(handle)}/enable")
    report(person, f"Enabled {person['handle']}, who is now {person['status']}.", as_json=as_json)

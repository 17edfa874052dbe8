"""`vigil grants`: the kinds of call that reviewers have allowed for a while."""

import click

from vigil.cli.output import json_option, limit_option, print_table, report, time_column
from vigil.cli.remote import Remote


@click.group("grants")
def command() -> None:
    """List and end grants, which allow a kind of call.

    `vigil reviews release --grant` gives them.

    \b
    Example:
      vigil grants list
      vigil grants end 12
    """


@command.command("list")
@click.option("--agent", metavar="AGENT_ID", help="Only this agent's.")
@limit_option
@json_option
def list_grants(agent: str | None, limit: int, as_json: bool) -> None:
    """List the grants in force, newest first.

    \b
    Example:
      vigil grants list --agent laptop
    """
    print_table(
        Remote().items("/grants", limit=limit, agent_id=agent),
        {
            "ID": "id",
            "Agent": "agent_id",
            "Conversation": "conversation_id",
            "Given by": "given_by",
            "Expires": time_column("expires_at"),
            "Rule": "rule",
            "Allows": "text",
        },
        as_json=as_json,
        empty="No grant is in force.",
    )


@command.command()
@click.argument("grant_id", type=int)
@json_option
def end(grant_id: int, as_json: bool) -> None:
    """End a grant, from the agent's next call.

    \b
    Example:
      vigil grants end 12
    """
    grant = Remote().delete(f"/grants/{grant_id}")
    report(grant, f"Ended grant {grant_id} of {grant['agent_id']}.", as_json=as_json)

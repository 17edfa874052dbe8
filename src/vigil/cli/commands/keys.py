"""`vigil keys`: who may use the API, and for what."""

import click

from vigil.cli.options import OneOf
from vigil.cli.output import (
    json_option,
    limit_option,
    print_detail,
    print_table,
    report,
    say,
    time_column,
)
from vigil.cli.remote import Remote, given


@click.group("keys")
def command() -> None:
    """Create, list and revoke API keys.

    \b
    Example:
      vigil keys create on-call --scope review
    """


@command.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    type=OneOf("vigil.orgs.scopes:Scope"),
    help="What the key may do. Repeatable.",
)
@click.option(
    "--agent",
    metavar="AGENT_ID",
    help="Make an agent's key. '*' lets a trusted platform name the agent per call.",
)
@click.option("--person", help="Who has the key. With --agent, this is the agent's owner.")
@click.option("--group", "groups", multiple=True, help="A group of that person. Repeatable.")
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME",
    help="Make a team's key, which can read and push only this policy. Repeatable.",
)
@click.option(
    "--agents",
    multiple=True,
    metavar="GLOB",
    help="With --policy, the agents that the team's policies may cover. Repeatable.",
)
@click.option(
    "--expires-at",
    metavar="WHEN",
    help="When the key stops working: a time with its zone, or a duration such as 90d.",
)
@json_option
def create(
    name: str,
    scopes: tuple[str, ...],
    agent: str | None,
    person: str | None,
    groups: tuple[str, ...],
    policies: tuple[str, ...],
    agents: tuple[str, ...],
    expires_at: str | None,
    as_json: bool,
) -> None:
    """Make a key, and print it this once.

    Reviews and the ledger show NAME. Standard output gets the key alone.

    \b
    Examples:
      vigil keys create on-call --scope review --expires-at 90d
      export VIGIL_AGENT_KEY=$(vigil keys create billing --agent billing)
      vigil keys create support-team --policy support --agents 'support-*'
    """
    if not (scopes or policies) and agent is None:
        raise click.UsageError("say what the key may do, with --scope, --agent or --policy")
    if bool(policies) != bool(agents) or ("policy" in scopes and not policies):
        raise click.UsageError("a key with the scope policy needs both --policy and --agents")
    bindings = given(agent_id=agent, person=person, groups=groups, policies=policies, agents=agents)
    scopes = scopes or ("policy" if policies else "agent",)
    new = {"name": name, "scopes": scopes, **bindings, **given(expires_at=expires_at)}
    key = Remote().post("/keys", new)
    if not as_json:
        say(f"Created key {key['id']}. It is shown only this once.", err=True)
    report(key, key["key"], as_json=as_json)


@command.command("list")
@click.option("--person", help="Only this person's.")
@click.option("--search", metavar="TEXT", help="Only those whose name, person or agent has this.")
@limit_option
@json_option
def list_keys(person: str | None, search: str | None, limit: int, as_json: bool) -> None:
    """List keys, revoked and expired ones too.

    \b
    Example:
      vigil keys list
    """
    print_table(
        Remote().items("/keys", limit=limit, person=person, search=search),
        {
            "ID": "id",
            "Name": "name",
            "Scopes": "scopes",
            "Agent": lambda key: key["agent_id"] or key.get("agents"),
            "Status": "status",
            "Last used": time_column("last_used_at"),
            "Expires": time_column("expires_at"),
            "Person": "person",
            "Policies": "policies",
        },
        as_json=as_json,
        empty="No keys.",
    )


@command.command("self")
@json_option
def own_key(as_json: bool) -> None:
    """Show the org, name and scopes of VIGIL_API_KEY.

    \b
    Example:
      vigil keys self
    """
    print_detail(Remote().get("/keys/self"), as_json=as_json)


@command.command()
@click.argument("key_id", type=int)
@json_option
def revoke(key_id: int, as_json: bool) -> None:
    """Revoke a key, at once and for good.

    \b
    Example:
      vigil keys revoke 7
    """
    key = Remote().delete(f"/keys/{key_id}")
    report(key, f"Revoked key {key_id}, {key['name']}.", as_json=as_json)

"""`vigil events`: what has happened, and events from a team's own gate."""

from typing import BinaryIO

import click

from vigil.cli.options import OneOf, event_option, json_object
from vigil.cli.output import json_option, limit_option, print_table, report, time_column
from vigil.cli.remote import Remote, given
from vigil.errors import Invalid


@click.group("events")
def command() -> None:
    """List events, and publish them from your own gate.

    \b
    Example:
      vigil events list --event gate.hold
    """


@command.command("list")
@event_option("Only this one")
@limit_option
@json_option
def list_events(event: str | None, limit: int, as_json: bool) -> None:
    """List events, newest first.

    \b
    Example:
      vigil events list --event gate.hold --limit 10
    """
    print_table(
        Remote().items("/events", limit=limit, event=event),
        {
            "ID": "event_id",
            "Time": time_column("created_at"),
            "Event": "event",
            "Agent": lambda row: row["data"].get("agent_id"),
            "Action": lambda row: row["data"].get("action_id"),
            "Reason": lambda row: row["data"].get("reason"),
        },
        as_json=as_json,
        empty="No events. The gate makes them, and so does `vigil events publish`.",
    )


@command.command()
@click.argument(
    "event", required=False, metavar="[EVENT]", type=OneOf("vigil.events.names:GateEvent")
)
@click.option("--agent", metavar="AGENT_ID", help="The agent that it concerns.")
@click.option("--reason", help="What happened, for people.")
@click.option("--data", metavar="JSON", help="Further fields: an object, or file:PATH.")
@click.option(
    "--file",
    type=click.File("rb"),
    help='Publish the JSON in it: {"event", "data"}, or a list of them. - is standard input.',
)
@click.option("--idempotency-key", metavar="KEY", help="Makes it safe to repeat for 24 hours.")
@json_option
def publish(
    event: str | None,
    agent: str | None,
    reason: str | None,
    data: str | None,
    file: BinaryIO | None,
    idempotency_key: str | None,
    as_json: bool,
) -> None:
    """Publish an event, or a file of them: all or none.

    EVENT is a gate.* or review.* event.

    \b
    Examples:
      vigil events publish gate.alert --agent billing --reason "Spent over budget"
      vigil events publish --file events.json --idempotency-key import-2041
    """
    body: object
    if file and (event, agent, reason, data) == (None,) * 4:
        if not (body := file.read()):
            raise Invalid("--file: it is empty")
    elif event and not file:
        fields = json_object(data, "--data") | given(agent_id=agent, reason=reason)
        if "agent_id" not in fields:
            raise click.UsageError("name the agent, with --agent")
        body = {"event": event, "data": fields}
    else:
        raise click.UsageError("give either EVENT and its fields, or --file")
    if idempotency_key and not (idempotency_key.isascii() and idempotency_key.isprintable()):
        raise click.UsageError("--idempotency-key takes printable ASCII, such as a UUID")
    headers = None if idempotency_key is None else {"Idempotency-Key": idempotency_key}
    answer = Remote().json("POST", "/events", body, headers=headers)
    if isinstance(answer, list):
        message = f"Events published: {len(answer)}."
    else:
        message = f"Published event {answer['event_id']}, ledger entry {answer['ledger_seq']}."
    report(answer, message, as_json=as_json)

"""`vigil webhooks`: registering receivers, and repairing them."""

from typing import Any, get_args

import click

from vigil.cli.exits import Exit
from vigil.cli.options import webhook_argument
from vigil.cli.output import (
    json_option,
    limit_option,
    print_detail,
    print_json,
    print_table,
    report,
    say,
    time_column,
)
from vigil.cli.remote import Remote, given
from vigil.cli.webhook_fields import field_options, fields_of
from vigil.events.names import GateEvent


@click.group("webhooks")
def command() -> None:
    """Register, test, change and repair webhooks.

    \b
    Example:
      vigil webhooks create https://example.com/vigil --event gate.hold
    """


@command.command()
@click.argument("url")
@field_options
@json_option
def create(as_json: bool, **options: Any) -> None:
    """Register a receiver, and print its signing secret this once.

    Standard output gets the secret alone. Without --event, the receiver gets every gate.* and
    review.* event. To keep URL or a SECRET out of the process list, write env:NAME or file:PATH
    in its place; file:- is standard input.

    \b
    Examples:
      vigil webhooks create https://example.com/vigil --event gate.hold
      vigil webhooks create env:SLACK_URL --format slack
      vigil webhooks create env:HEC_URL --format splunk_hec --token file:hec.token
    """
    webhook = Remote().post("/webhooks", {"events": get_args(GateEvent), **fields_of(**options)})
    if not as_json:
        say(
            f"Created webhook {webhook['id']}, for {', '.join(webhook['events'])}.\n"
            f"Its secret is shown only this once. Next: vigil webhooks test {webhook['id']}",
            err=True,
        )
    report(webhook, webhook["secret"], as_json=as_json)


@command.command("list")
@limit_option
@json_option
def list_webhooks(limit: int, as_json: bool) -> None:
    """List webhooks and their health, inactive ones too.

    \b
    Example:
      vigil webhooks list
    """
    columns = {"Format": "format", "Pending": "pending", "Dead": "dead", "URL": "url"}
    print_table(
        Remote().items("/webhooks", limit=limit),
        {"ID": "id", "State": _state, **columns, "Description": "description"},
        as_json=as_json,
        empty="No webhooks yet. `vigil webhooks create URL` adds one.",
    )


@command.command()
@webhook_argument
@json_option
def show(webhook_id: int, as_json: bool) -> None:
    """Show a webhook's settings and health.

    \b
    Example:
      vigil webhooks show 3
    """
    print_detail(Remote().get(f"/webhooks/{webhook_id}"), as_json=as_json)


@command.command()
@webhook_argument
@click.option("--hours", default=24, show_default=True, metavar="N", help="How far back.")
@json_option
def stats(webhook_id: int, hours: int, as_json: bool) -> None:
    """Show attempts' results and mean duration over time.

    \b
    Example:
      vigil webhooks stats 3 --hours 72
    """
    answer = Remote().get(f"/webhooks/{webhook_id}/stats", hours=hours)
    if as_json:
        print_json(answer)
        return
    columns = {"Delivered": "delivered", "Failed": "failed", "Mean ms": "mean_duration_ms"}
    print_table(
        [period for period in answer["periods"] if period["delivered"] or period["failed"]],
        {"From": time_column("start"), **columns},
        empty="No attempts in that time.",
    )


@command.command()
@webhook_argument
@click.option("--url", metavar="URL", help="A new origin needs --token and --header again.")
@field_options
@click.option(
    "--clear",
    multiple=True,
    type=click.Choice(["description", "token", "headers", "tls", "agents", "rules"]),
    help="Remove this setting. Repeatable.",
)
@json_option
def update(webhook_id: int, clear: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Change a webhook. Waiting deliveries use the new values.

    --event, --header, --agent and --rule replace their whole list. URL and SECRET may be env:NAME
    or file:PATH.

    \b
    Example:
      vigil webhooks update 3 --token env:HEC_TOKEN --clear agents
    """
    api, path = Remote(), f"/webhooks/{webhook_id}"
    changes: dict[str, Any] = dict.fromkeys(clear) | fields_of(**options)
    if not changes:
        raise click.UsageError("say what to change")
    if "tls" in changes and "tls" not in clear:
        changes["tls"] = (api.get(path)["tls"] or {}) | changes["tls"]
    print_detail(api.patch(path, changes), as_json=as_json)


@command.command()
@webhook_argument
@json_option
def test(webhook_id: int, as_json: bool) -> None:
    """Send a signed ping now. Exits with 1 if it is not delivered.

    \b
    Example:
      vigil webhooks test 3
    """
    ping = Remote(timeout=600).post(f"/webhooks/{webhook_id}/test")  # as --delivery-timeout allows
    if ping["delivered"]:
        report(ping, f"Delivered: the receiver answered {ping['status_code']}.", as_json=as_json)
        return
    report(ping, f"Not delivered: {ping['error']}", as_json=as_json)
    raise SystemExit(Exit.FAILED)


@command.command()
@webhook_argument
@click.option("--grace", metavar="DURATION", help="Also sign with the old one, for up to 12h.")
@json_option
def rotate(webhook_id: int, grace: str | None, as_json: bool) -> None:
    """Replace the signing secret, and print the new one this once.

    Standard output gets the secret alone.

    \b
    Example:
      vigil webhooks rotate 3 --grace 1h
    """
    webhook = Remote().post(f"/webhooks/{webhook_id}/rotate", given(grace=grace))
    if not as_json:
        old = f"works for {grace} more" if grace else "no longer works"
        say(f"The new secret is shown only this once. The old one {old}.", err=True)
    report(webhook, webhook["secret"], as_json=as_json)


@command.command()
@webhook_argument
@click.option(
    "--since",
    required=True,
    metavar="TIME|DURATION",
    help="How long ago, like 2d, or a time with its zone, like 2027-01-02T09:30:00Z.",
)
@json_option
def replay(webhook_id: int, since: str, as_json: bool) -> None:
    """Send every event that a webhook has missed since a given time.

    Nothing that it has received is sent again. The server goes on in the background.

    \b
    Example:
      vigil webhooks replay 3 --since 2d
    """
    answer = Remote().post(f"/webhooks/{webhook_id}/replay", {"since": since})
    message = f"Replaying from {answer['since']}. Follow it with: vigil webhooks show {webhook_id}"
    if older := answer["older_dead"]:
        message += f"\nDead deliveries from before then, which an earlier --since sends: {older:,}."
    report(answer, message, as_json=as_json)


@command.command()
@webhook_argument
@json_option
def deactivate(webhook_id: int, as_json: bool) -> None:
    """Stop sending, and cancel what waits. Nothing is deleted.

    \b
    Example:
      vigil webhooks deactivate 3
    """
    webhook = Remote().delete(f"/webhooks/{webhook_id}")
    report(webhook, f"Deactivated webhook {webhook_id}.", as_json=as_json)


@command.command()
@webhook_argument
@json_option
def activate(webhook_id: int, as_json: bool) -> None:
    """Send new events again. `replay` sends those that it missed.

    \b
    Example:
      vigil webhooks activate 3
    """
    webhook = Remote().patch(f"/webhooks/{webhook_id}", {"active": True})
    report(webhook, f"Activated webhook {webhook_id}.", as_json=as_json)


def _state(webhook: dict[str, Any]) -> str:
    if not webhook["active"]:
        return "inactive"
    return "failing" if webhook["failing_since"] else "active"

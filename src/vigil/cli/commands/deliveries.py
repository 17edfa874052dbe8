"""`vigil deliveries`: what became of each event on its way to a webhook."""

import click

from vigil.cli.options import OneOf, event_option, webhook_argument
from vigil.cli.output import (
    json_option,
    limit_option,
    print_detail,
    print_table,
    report,
    say,
    time_column,
)
from vigil.cli.remote import Remote
from vigil.client.api import segment

delivery_argument = click.argument("delivery_id")


@click.group("deliveries")
def command() -> None:
    """See why deliveries fail, and retry them.

    \b
    Example:
      vigil deliveries list 3 --status dead
    """


@command.command("list")
@webhook_argument
@click.option(
    "--status",
    type=OneOf("vigil.webhooks.outbox.lifecycle:DeliveryStatus"),
    help="Only in this state.",
)
@event_option("Only for this one")
@limit_option
@json_option
def list_deliveries(
    webhook_id: int, status: str | None, event: str | None, limit: int, as_json: bool
) -> None:
    """List a webhook's deliveries, newest first.

    \b
    Example:
      vigil deliveries list 3 --status pending
    """
    path = f"/webhooks/{webhook_id}/deliveries"
    print_table(
        Remote().items(path, limit=limit, status=status, event=event),
        {
            "ID": "id",
            "Time": time_column("created_at"),
            "Event": "event",
            "Status": "status",
            "Tries": "attempts",
            "Next try": time_column("next_attempt_at"),
            "Last error": "last_error",
        },
        as_json=as_json,
        empty="No such deliveries." if status or event else "No deliveries yet.",
    )


@command.command()
@delivery_argument
@json_option
def show(delivery_id: str, as_json: bool) -> None:
    """Show a delivery, its envelope and each attempt.

    \b
    Example:
      vigil deliveries show 01a3185c-2f10-7b3e-8c55-0e6d1f7a9b42
    """
    delivery = Remote().get(f"/deliveries/{segment(delivery_id)}")
    if as_json:
        print_detail(delivery, as_json=True)
        return
    history = delivery.pop("history")
    print_detail(delivery)
    say("")
    print_table(
        history,
        {
            "Try": "number",
            "Time": time_column("started_at"),
            "ms": "duration_ms",
            "Code": "status_code",
            "Error": "error",
            "Reply": "reply",
        },
        empty="No attempt yet.",
    )


@command.command()
@delivery_argument
@json_option
def retry(delivery_id: str, as_json: bool) -> None:
    """Send a delivery again now. It keeps its id, and gets a fresh schedule.

    \b
    Example:
      vigil deliveries retry 01a3185c-2f10-7b3e-8c55-0e6d1f7a9b42
    """
    delivery = Remote().post(f"/deliveries/{segment(delivery_id)}/retry")
    report(delivery, f"Sending {delivery_id} again.", as_json=as_json)

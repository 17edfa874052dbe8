"""`vigil listen`: a receiver in the terminal."""

from typing import Any

import click

from vigil.cli.options import FORMAT, agents_option, event_option, rules_option
from vigil.cli.remote import given
from vigil.events.names import EVENT_NAMES


@click.command("listen")
@event_option("Only these, instead of all", multiple=True)
@agents_option
@rules_option
@click.option("--format", type=FORMAT, help="The body's shape.  [default: json]")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", default=0, type=click.IntRange(0, 65535), metavar="N", help="By default a free one."
)
@click.option(
    "--url", metavar="URL", help="Where the server reaches it, if not at --host and --port."
)
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after N deliveries.")
@click.option("--json", "as_json", is_flag=True, help="Print each body as one line of JSON.")
def command(host: str, port: int, count: int | None, as_json: bool, **options: Any) -> None:
    """Receive webhooks here, verify them and print them.

    Registers itself, and deactivates its webhook when it stops. A server on this machine needs
    --dev to reach it; one elsewhere needs --url, such as a tunnel's.

    \b
    Examples:
      vigil listen
      vigil listen --event gate.hold --json | jq .data.reason
    """
    import asyncio

    from vigil.cli.listener import Listener

    if not host:
        raise click.UsageError("--host is empty")
    fields = {"events": EVENT_NAMES, **given(**options)}
    asyncio.run(Listener(count, as_json=as_json).run(host, port, fields))

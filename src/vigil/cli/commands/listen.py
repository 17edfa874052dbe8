"""`vigil listen`: a receiver in the terminal."""

from typing import get_args

import click

from vigil.cli.options import EVENT, FORMAT
from vigil.cli.remote import given
from vigil.webhooks.names import EventName


@click.command("listen")
@click.option(
    "--event", "events", multiple=True, type=EVENT, help="Repeatable.  [default: every event]"
)
@click.option(
    "--agent", "agents", multiple=True, metavar="GLOB", help="Only these agents'. Repeatable."
)
@click.option("--format", type=FORMAT, help="The body's shape.  [default: json]")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", default=0, type=click.IntRange(0, 65535), help="The port.  [default: a free one]"
)
@click.option("--url", help="Where the server reaches this receiver, if not at --host and --port.")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after N deliveries.")
@click.option("--json", "as_json", is_flag=True, help="Print each body as one line of JSON.")
def command(
    events: tuple[str, ...],
    agents: tuple[str, ...],
    format: str | None,
    host: str,
    port: int,
    url: str | None,
    count: int | None,
    as_json: bool,
) -> None:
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

    fields = given(events=events or get_args(EventName), agents=agents, format=format, url=url)
    asyncio.run(Listener(count, as_json=as_json).run(host, port, fields))

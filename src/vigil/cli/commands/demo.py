import shlex
import sys
from pathlib import Path

import click


@click.command("demo")
@click.option("--exit", "stop", is_flag=True, help="Stop after the script instead of serving on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port; by default a free one."
)
def command(stop: bool, port: int) -> None:
    """Show VIGIL at work, on a throwaway server.

    A scripted agent, a reviewer and a verifying receiver go through an alert, a hold, a release,
    a shell call with a grant, a retried delivery and a collapse. Nothing is kept.

    \b
    Example:
      vigil demo
    """
    import asyncio
    import tempfile

    from vigil.cli.demo.receiver import Receiver
    from vigil.cli.demo.script import Script
    from vigil.client.api import Api
    from vigil.orgs.keys import authenticate
    from vigil.server import process
    from vigil.server.console import sign_in_link
    from vigil.server.server import Server
    from vigil.server.settings import Settings
    from vigil.webhooks.addresses import LOOPBACK
    from vigil.webhooks.outbox.lifecycle import parse_schedule

    async def play(server: Server) -> bool:
        admin = Api(server.url, server.first_key)
        script = await asyncio.to_thread(Script, admin, receiver)
        await asyncio.to_thread(script.play)
        if not stop:
            await asyncio.to_thread(script.leave_holds)
            key = await server.services.db.read(authenticate, str(server.first_key))
            link = sign_in_link(server.services, key)
            _invite(server.url, link, str(server.first_key), script.agent_key)
        return stop

    with tempfile.TemporaryDirectory(prefix="vigil-demo-") as folder, Receiver() as receiver:
        settings = Settings(
            Path(folder),
            port=port,
            org="demo",
            allowed_networks=LOOPBACK,
            retry_schedule=parse_schedule("1s,5s,30s,2m,12m"),
        )
        healthy = process.run(settings, play)
        receiver.shutdown()
    if not healthy:
        raise SystemExit(1)


def _invite(url: str, link: str, admin_key: str, agent_key: str) -> None:
    click.secho(
        "\nThe server keeps running until Ctrl-C. Two holds are waiting for you:", bold=True
    )
    click.echo(f"\n  {link}")
    click.secho("\nOr paste this into another terminal:", bold=True)
    click.echo(f"""
  export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"
  export VIGIL_URL={url}
  export VIGIL_API_KEY={admin_key}
  export VIGIL_AGENT_KEY={agent_key}
  vigil reviews list
  vigil agents ask send_money --args '{{"to": "acme-rent", "amount": 50}}'
  vigil events list
  vigil listen
""")

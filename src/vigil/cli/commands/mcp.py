"""`vigil mcp`: an MCP server behind the gate."""

import click

from vigil.cli.output import say
from vigil.errors import Refusal
from vigil.times import SECOND, parse_duration


@click.command("mcp", context_settings={"allow_interspersed_args": False})
@click.option(
    "--name",
    help="Rules see the tools as mcp__NAME__TOOL.  [default: the name that the server gives]",
)
@click.option(
    "--timeout",
    default="45s",
    show_default=True,
    metavar="DURATION",
    help='Answer "held, call again" after this long. Many clients give up after a minute.',
)
@click.argument("server", nargs=-1, required=True, metavar="-- COMMAND...")
def command(name: str | None, timeout: str, server: tuple[str, ...]) -> None:
    """Run an MCP server, and judge each call of its tools.

    Give this command to the MCP client in place of the server's own. It reads VIGIL_URL and
    VIGIL_AGENT_KEY, and passes no VIGIL_ variable on to the server.

    \b
    Example:
      vigil mcp --name notes -- python notes_server.py
    """
    import asyncio

    from vigil.adapters.keys import refuse_operator_key, require_one_agents_key
    from vigil.adapters.mcp import serve
    from vigil.client import AsyncGate, Gate
    from vigil.client.patience import TOO_MANY_REQUESTS

    seconds = parse_duration(timeout, "--timeout") / SECOND
    refuse_operator_key()
    with Gate() as gate:
        try:
            require_one_agents_key(gate.api)
        except Refusal as refusal:
            if refusal.status < 500 and refusal.status != TOO_MANY_REQUESTS:
                raise
            # Clients do not restart a server that exits, and the gate checks the key on each call.
            say(f"Warning: every call is refused until VIGIL answers: {refusal}", err=True)

    asyncio.run(serve(server, name, AsyncGate(timeout=seconds)))

"""`vigil sign`: make a signature header, with no server."""

from typing import BinaryIO

import click

from vigil import signing
from vigil.cli.options import SecretSetting


def _clean_secret(ctx: click.Context, param: click.Parameter, secret: str) -> str:
    secret = secret.strip()
    if not secret or not secret.isprintable():
        raise click.BadParameter("give the whsec_... that came with the webhook")
    return secret


secret_option = click.option(
    "--secret",
    cls=SecretSetting,
    envvar="VIGIL_WEBHOOK_SECRET",
    show_envvar=True,
    required=True,
    callback=_clean_secret,
    help="The webhook's signing secret, or env:NAME or file:PATH.",
)


@click.command("sign")
@click.argument("body", type=click.File("rb"), default="-")
@secret_option
@click.option("--timestamp", type=int, help="Unix seconds to date it at.  [default: now]")
def command(body: BinaryIO, secret: str, timestamp: int | None) -> None:
    """Print the X-VIGIL-Signature header for a body.

    BODY is a file, or standard input. Every byte is signed, a final line end too.

    \b
    Example:
      vigil sign --secret whsec_example body.json
    """
    try:
        click.echo(signing.sign(secret, body.read(), timestamp))
    except ValueError as error:
        raise click.UsageError(str(error)) from None

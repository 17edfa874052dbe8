"""`vigil verify`: check a signature header, with no server."""

import math
from typing import BinaryIO

import click

from vigil import signing
from vigil.cli.commands.sign import secret_option
from vigil.cli.exits import Failure


@click.command("verify")
@click.argument("body", type=click.File("rb"), default="-")
@secret_option
@click.option("--header", "--signature", required=True, help="The X-VIGIL-Signature header.")
@click.option(
    "--tolerance",
    type=click.IntRange(min=0),
    default=signing.DEFAULT_TOLERANCE,
    show_default=True,
    help="Seconds that the signature's date may be from now.",
)
@click.option("--any-age", is_flag=True, help="Ignore the date, for a delivery saved earlier.")
def command(body: BinaryIO, secret: str, header: str, tolerance: int, any_age: bool) -> None:
    """Check a delivery's signature.

    BODY is a file, or standard input. Exits with 0 if the signature holds, else says why
    and exits with 1.

    \b
    Example:
      vigil verify --secret whsec_example --header 't=1800000000,v1=5f1c...' body.json
    """
    raw = body.read()
    header = header.rpartition(":")[2].strip()  # it may be pasted with its name
    fault = signing.find_fault(secret, header, raw, math.inf if any_age else tolerance)
    if fault is None:
        click.echo("The signature is valid.")
        return
    trimmed = raw.rstrip(b"\r\n")
    if trimmed != raw and signing.verify(secret, header, trimmed, math.inf):
        fault = "the body has a final line end that was not signed; save it with printf, not echo"
    raise Failure(fault)

"""The options that `vigil webhooks create` and `update` share, and the fields that they give."""

import os
from collections.abc import Callable
from typing import Any

import click

from vigil.cli.options import FORMAT, agents_option, event_option, rules_option
from vigil.cli.remote import given
from vigil.errors import Invalid
from vigil.secret_settings import indirect

_OPTIONS = [
    event_option("What to send", multiple=True),
    click.option("--format", type=FORMAT, help="The body's shape. A new webhook's is json."),
    click.option("--description", help="What it is for."),
    click.option("--token", metavar="SECRET", help="The receiver's own credential."),
    click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="'NAME: SECRET'",
        help="A header to send. Repeatable.",
    ),
    click.option("--ca", metavar="FILE", help="The PEM certificate of a private CA to trust."),
    click.option("--server-name", metavar="NAME", help="The name in the receiver's certificate."),
    agents_option,
    rules_option,
    click.option(
        "--max-concurrency",
        type=int,
        metavar="N",
        help="Most requests at once. A new webhook's is 64.",
    ),
]


def field_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def fields_of(
    url: str | None,
    token: str | None,
    headers: tuple[str, ...],
    ca: str | None,
    server_name: str | None,
    **plain: Any,
) -> dict[str, Any]:
    return given(
        url=url and indirect(url),
        token=token and indirect(token),
        headers=_headers(headers),
        tls=given(ca=ca and _read_pem(ca), server_name=server_name),
        **plain,
    )


def _read_pem(path: str) -> str:
    try:
        with click.open_file(os.path.expanduser(path), encoding="utf-8-sig") as file:
            text: str = file.read()
    except UnicodeDecodeError:
        raise Invalid(
            f"--ca: {path} is not PEM text in UTF-8; if it is a binary (DER) certificate, "
            "convert it with `openssl x509 -inform der -in FILE -out ca.pem`"
        ) from None
    return text


def _headers(lines: tuple[str, ...]) -> dict[str, str]:
    headers = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if not colon:
            raise click.UsageError("write --header like 'X-Team: security' or 'X-Key: env:KEY'")
        headers[name.strip()] = indirect(value.strip())
    if len(headers) < len(lines):
        raise click.UsageError("--header names one header twice; give each once")
    return headers

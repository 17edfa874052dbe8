import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from vigil.cli.options import SecretSetting, Setting, setting
from vigil.cli.provider_options import provider_options, provider_settings
from vigil.cli.storage import data_dir_option, database_url_option
from vigil.errors import Invalid
from vigil.secret_settings import secret_from
from vigil.times import parse_duration
from vigil.webhooks.addresses import LOOPBACK
from vigil.webhooks.outbox.lifecycle import DEFAULT_SCHEDULE, parse_schedule


class _Port(Setting):
    """Kubernetes gives every pod `VIGIL_PORT=tcp://ADDRESS:PORT` for a service named `vigil`.

    That is where the service is reached, which need not be where its pods listen.
    """

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        if value and value.startswith(("tcp://", "udp://", "sctp://")):
            click.echo(
                f"VIGIL_PORT is a service's address, not a port, so the port is {self.default}.",
                err=True,
            )
            return None
        return value


@contextmanager
def _variables_named() -> Iterator[None]:
    """A refusal names a flag. If a variable gave the value, that is what needs mending."""
    try:
        yield
    except Invalid as refusal:
        ctx, flag = click.get_current_context(), str(refusal).partition(":")[0]
        for option in ctx.command.params:
            source = ctx.get_parameter_source(str(option.name))
            if flag in option.opts and source is click.core.ParameterSource.ENVIRONMENT:
                raise Invalid(f"{option.envvar}, which sets {refusal}") from None
        raise


@click.command("serve")
@data_dir_option
@database_url_option
@setting("--host", "The address to listen on.", default="127.0.0.1")
@setting(
    "--port", "The port; 0 picks a free one.", _Port, default=8750, type=click.IntRange(0, 65535)
)
@setting("--org", "The org that the first start creates.", default="default")
@setting(
    "--allow-network",
    "Let webhooks reach this range, over http too. Repeatable.",
    multiple=True,
    metavar="CIDR",
)
@setting("--dev", "Let webhooks reach this machine.", is_flag=True)
@setting("--retry-schedule", "The waits after each failure.", default=DEFAULT_SCHEDULE)
@setting("--delivery-timeout", "How long one attempt may take.", default="15s")
@setting("--public-url", "Where people reach this server, for links.", metavar="URL")
@setting("--proxy", "Send webhooks through this HTTP proxy.", SecretSetting, metavar="URL")
@setting(
    "--proxy-checks-addresses",
    "The proxy refuses internal addresses, so it may be given names that do not resolve here.",
    is_flag=True,
)
@setting("--keep-args", "Erase actions' arguments after this long.", metavar="DURATION")
@setting(
    "--key-storage",
    "How many MiB one key may store a minute.",
    default=64,
    type=click.IntRange(min=1),
    metavar="MIB",
)
@provider_options
@_variables_named()
def command(
    data_dir: Path,
    host: str,
    allow_network: tuple[str, ...],
    dev: bool,
    retry_schedule: str,
    delivery_timeout: str,
    public_url: str | None,
    proxy: str | None,
    keep_args: str | None,
    key_storage: int,
    **as_given: Any,
) -> None:
    """Run the server.

    The first start creates an org. Unless VIGIL_ADMIN_KEY gives its admin key, a new one is shown
    once, on a terminal or with --dev. VIGIL_MASTER_KEY encrypts secrets at rest; on SQLite a key
    file is made without it. A secret may be given as env:NAME or file:PATH.

    \b
    Example:
      vigil serve --org acme --allow-network 10.20.0.0/16
    """
    from vigil.server import process
    from vigil.server.logs import configure_logging
    from vigil.server.server import Server
    from vigil.server.settings import Settings

    names = [name for name in as_given if name.startswith("oidc_")]
    oidc = {name.removeprefix("oidc_"): as_given.pop(name) for name in names}
    oidc["proxy"] = oidc["proxy"] and _http_url(oidc["proxy"], "--oidc-proxy")
    settings = Settings(
        data_dir=data_dir.expanduser(),
        host=_host(host),
        allowed_networks=_networks(allow_network) + (LOOPBACK if dev else ()),
        retry_schedule=parse_schedule(retry_schedule),
        delivery_timeout=parse_duration(delivery_timeout, "--delivery-timeout"),
        public_url=public_url and _http_url(public_url, "--public-url"),
        proxy=proxy and _http_url(proxy, "--proxy"),
        keep_args=parse_duration(keep_args, "--keep-args") if keep_args else None,
        key_storage=key_storage * 2**20,
        provider=provider_settings(oidc),
        admin_key=secret_from("VIGIL_ADMIN_KEY"),
        master_key=secret_from("VIGIL_MASTER_KEY"),
        **as_given,
    )
    org = settings.org

    async def announce(server: Server) -> None:
        if server.first_key and not settings.admin_key:
            if dev or (sys.stdout and sys.stdout.isatty()):
                click.echo(f"# The admin key of the new org {org!r}. It is shown only this once.")
                click.echo(f"export VIGIL_URL={shlex.quote(server.url)}")
                click.echo(f"export VIGIL_API_KEY={server.first_key}")
            else:
                process.log.warning(
                    "created the org %s, whose admin key is not written to a log; to get one, "
                    "run `vigil admin recover-key %s` with this server's user and variables",
                    org,
                    "--database-url URL"
                    if settings.database_url
                    else f"--data-dir {shlex.quote(str(settings.data_dir.absolute()))}",
                )
        process.log.info("serving on %s", server.url)

    configure_logging()
    if not process.run(settings, announce):
        raise SystemExit(1)


def _host(text: str) -> str:
    host = text.removeprefix("[").removesuffix("]")
    if not re.fullmatch(r"[\w.-]*|([\da-fA-F.]*:){2,}[\da-fA-F.]*(%[\w.-]+)?", host, re.ASCII):
        raise Invalid("--host: give an address alone, like 0.0.0.0 or ::, with no scheme or port")
    return host


def _networks(given: tuple[str, ...]) -> tuple[IPv4Network | IPv6Network, ...]:
    try:
        return tuple(ip_network(part) for text in given for part in text.replace(",", " ").split())
    except ValueError as error:
        raise Invalid(f"--allow-network: {error}; write it like 10.20.0.0/16") from None


def _http_url(text: str, flag: str) -> str:
    try:
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text.rstrip("/")
    except ValueError:
        pass
    raise Invalid(f"{flag}: write it like https://host or http://host:port")

"""Defines a webhook's settings, and checks each field."""

import base64
import re
import ssl
import unicodedata
from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidTag
from msgspec import Meta, Struct

from vigil.db.tx import Tx
from vigil.errors import Invalid
from vigil.events.names import EventName
from vigil.fields import Name
from vigil.webhooks.formats import FORMATS, FormatName
from vigil.webhooks.subscriptions.urls import MASK

Url = Annotated[str, Meta(max_length=2048)]
Events = Annotated[list[EventName], Meta(min_length=1, max_length=20)]
Token = Annotated[str, Meta(max_length=4096)]
Headers = Annotated[dict[str, Token], Meta(max_length=20)]
Globs = Annotated[list[Name], Meta(max_length=100)]
Concurrency = Annotated[int, Meta(ge=1, le=256)]

_SCHEMES = {prefix for each in FORMATS.values() if (prefix := each.token_prefix)}
_PURPOSE = b"webhook"
_MOST_HEADER_BYTES = 8192  # what common servers accept
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,128}")
_RESERVED_HEADER = re.compile(
    r"x-vigil-.*|proxy-.*|content-(type|length|encoding)|transfer-encoding|accept-encoding"
    r"|host|connection|keep-alive|upgrade|expect|te|trailer",
    re.IGNORECASE,
)
_SERVER_NAME = re.compile(r"([\w-]{1,63}\.)*[A-Za-z_][\w-]{0,62}", re.ASCII)
_CERTIFICATE = re.compile(r"-----BEGINCERTIFICATE-----([A-Za-z0-9+/=]+)-----ENDCERTIFICATE-----")


class Tls(Struct, forbid_unknown_fields=True):
    ca: Annotated[str, Meta(max_length=32_768)] | None = None
    server_name: Annotated[str, Meta(max_length=253)] | None = None


class WebhookSettings(Struct, omit_defaults=True):
    """These are stored together, sealed, in the column `config`."""

    url: str
    events: list[EventName]
    format: FormatName
    secret: str
    description: str | None = None
    token: str | None = None
    headers: dict[str, str] | None = None
    tls: Tls | None = None
    agents: list[str] | None = None
    rules: list[str] | None = None
    max_concurrency: int = 64
    secret_path: bool = False  # This stays set, or a change of format would reveal the path.
    old_secret: str | None = None
    grace_until: int = 0


# This stands in for a damaged row, so that the org's other webhooks and its pages keep working.
UNREADABLE = WebhookSettings(
    "https://unreadable.invalid",
    [],
    "json",
    "",
    description="Its stored settings cannot be read. Deactivate it, and register it again.",
)


def seal_settings(tx: Tx, settings: WebhookSettings) -> bytes:
    return tx.sealer.seal(msgspec.json.encode(settings), _PURPOSE)


def unseal_settings(tx: Tx, sealed: bytes) -> WebhookSettings:
    try:
        return msgspec.json.decode(tx.sealer.unseal(sealed, _PURPOSE), type=WebhookSettings)
    except (InvalidTag, LookupError, TypeError, ValueError, msgspec.DecodeError):
        return UNREADABLE


def checked_token(token: str) -> str:
    # Vendors' examples show the scheme with the token, and it gets copied along.
    token = re.sub(f"^({'|'.join(_SCHEMES)}) *", "", _checked_value(token, "token"))
    if not token:
        raise Invalid("token: it is empty; give the token, or null for none")
    return token


def checked_headers(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not _HEADER_NAME.fullmatch(name):  # It may hold a secret, so it is not quoted.
            raise Invalid('headers: a name is not a valid one; write them like {"X-Team": "ops"}')
        if _RESERVED_HEADER.fullmatch(name):
            raise Invalid(f"headers: VIGIL sets {name} itself; leave it out")
    if len({name.lower() for name in headers}) < len(headers):
        raise Invalid("headers: two names differ only in case; give each once")
    if sum(len(name) + len(value) for name, value in headers.items()) > _MOST_HEADER_BYTES:
        raise Invalid(f"headers: together they are over {_MOST_HEADER_BYTES:,} bytes; send less")
    return {name: _checked_value(value, f"headers.{name}") for name, value in headers.items()}


def checked_tls(tls: Tls) -> Tls | None:
    name = None if tls.server_name is None else tls.server_name.strip()
    if name is not None and not _SERVER_NAME.fullmatch(name):
        raise Invalid("tls.server_name: give the name in the certificate, like splunk.example.com")
    ca = None if tls.ca is None else _checked_ca(tls.ca)
    return Tls(ca, name) if ca or name else None


def _checked_ca(text: str) -> str:
    if "PRIVATE KEY" in text:
        raise Invalid("tls.ca: it holds a private key; give only the CA's certificate")
    # Mail, chat and web pages change a certificate's spaces and line ends, and add unseen marks.
    bare = "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Cf")
    blocks = _CERTIFICATE.findall(bare)
    try:
        if len(blocks) == bare.count("-----BEGIN"):
            ca = "".join(ssl.DER_cert_to_PEM_cert(base64.b64decode(block)) for block in blocks)
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=ca)
            return ca
    except (ssl.SSLError, ValueError):
        pass
    raise Invalid(
        "tls.ca: give the text of whole PEM certificates, from -----BEGIN CERTIFICATE----- on, "
        "not a file's name"
    )


def _checked_value(value: str, field: str) -> str:
    value = value.removeprefix("\ufeff").strip()
    if value == MASK:
        raise Invalid(f"{field}: {MASK} is a masked value; give the real one")
    if not (value.isascii() and value.isprintable()):
        raise Invalid(f"{field}: it has a line break or a character outside printable ASCII")
    return value

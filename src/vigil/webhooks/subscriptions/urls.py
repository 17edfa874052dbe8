"""Checks, normalizes and masks a receiver's URL, which may itself be a credential."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, ip_address
from urllib.parse import quote, unquote, urlsplit

from yarl import URL

from vigil.errors import Invalid
from vigil.webhooks.addresses import Address, Network, objection
from vigil.webhooks.formats import FORMATS
from vigil.webhooks.formats.base import Format

MASK = "***"

_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_SENT_AS_TYPED = "%/:?@!$&'()*+,;=[]"


def checked_url(text: str, allowed: Sequence[Network]) -> str:
    """A refusal quotes no more of the URL than its address."""
    text = text.removeprefix("\ufeff").strip()
    if MASK in unquote(text):
        raise Invalid(f"url: it has a masked value ({MASK}); give the whole URL")
    if not text.isprintable() or " " in text or "\\" in text:
        raise Invalid("url: it has a space, a backslash or an invisible character; remove it")
    try:
        url = request_url(text)
        host = url.raw_host or ""
        address = literal_address(host)
        named = len(host) <= 254 and _HOST_NAME.fullmatch(host) and host.strip("0123456789.")
        valid = url.scheme in ("http", "https") and url.port != 0 and (address or named)
    except ValueError:
        valid = False
    if not valid:
        raise Invalid("url: write it like https://example.com/vigil")
    if address is not None:
        if refusal := objection(address, allowed, tls=url.scheme == "https"):
            raise Invalid(f"url: {refusal}")
        if "%" in host or (address.version == 4 and host != str(address)):
            raise Invalid(f"url: write the address as {ip_address(address.packed)}")
    return text


def request_url(text: str) -> URL:
    """Leaves out the login. Escapes stay as typed, since a change would break a signed URL."""
    parts = urlsplit(text)
    path = parts.path + (f"?{parts.query}" if parts.query else "")
    return URL(f"{URL(text).origin()}{quote(path, _SENT_AS_TYPED)}", encoded=True)


def receiver_of(text: str) -> str:
    """Returns the scheme and host, which is all that logs, the ledger and errors may show."""
    url = URL(text)
    return f"{url.scheme}://{url.host_subcomponent}"


def has_secret_path(text: str, format: Format) -> bool:
    host = (URL(text).host or "").rstrip(".")
    return format.secret_path or any(host in each.secret_path_hosts for each in FORMATS.values())


def masked_url(text: str, *, secret_path: bool) -> str:
    parts = urlsplit(text)
    login, at, place = parts.netloc.rpartition("@")
    if login:  # Without a password, the user is the credential.
        login = f"{parts.username}:{MASK}" if parts.password else MASK
    return parts._replace(
        netloc=f"{login}{at}{place}",
        path=f"/{MASK}" if secret_path and parts.path.strip("/") else parts.path,
        query="&".join(name + MASK for name, _ in _query_pairs(parts.query)),
        fragment=parts.fragment and MASK,
    ).geturl()


def private_parts(text: str) -> list[str]:
    """Returns the password, the path and the query's values, both as typed and decoded."""
    parts = urlsplit(text)
    typed = [parts.password or parts.username or "", parts.path.strip("/")]
    typed += [value for _, value in _query_pairs(parts.query)]
    return [*typed, *map(unquote, typed)]


def _query_pairs(query: str) -> list[tuple[str, str]]:
    """A name keeps its `=`. A part with nothing after one may be a bare key, and is all value."""
    pairs = (part.partition("=") for part in query.split("&") if part)
    return [(f"{name}=", value) if value.strip("=") else ("", name) for name, _, value in pairs]


def literal_address(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError):  # 2130706433, 0177.0.0.1 and 127.1 are addresses to the system too
        return IPv4Address(socket.inet_aton(host.removesuffix(".")))
    return None

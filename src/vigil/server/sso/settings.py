"""Which identity provider a server uses, and how."""

from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from vigil.times import MINUTE


@dataclass(frozen=True)
class ProviderSettings:
    issuer: str
    client_id: str
    client_secret: str | None = field(default=None, repr=False)
    ca: str | None = None  # PEM
    proxy: str | None = field(default=None, repr=False)
    handle_claim: str = "email"
    groups_claim: str = "groups"
    scopes: tuple[str, ...] | None = None  # None asks for the usual ones that the provider lists.
    prompt: str | None = None
    check_every: int = MINUTE
    trust_for: int = 15 * MINUTE


def is_protected(url: str) -> bool:
    """Says whether what is sent there is encrypted, or stays on this machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and parts.scheme in ("http", "https"):
            local = parts.hostname == "localhost"
            return parts.scheme == "https" or local or ip_address(parts.hostname).is_loopback
    return False

"""Works out, once, everything that the requests to one webhook have in common."""

import base64
from hmac import HMAC
from urllib.parse import unquote_to_bytes, urlsplit

from vigil.errors import Invalid
from vigil.signing import signing_key
from vigil.webhooks.formats import FORMATS
from vigil.webhooks.subscriptions.settings import Tls, WebhookSettings
from vigil.webhooks.subscriptions.urls import (
    MASK,
    literal_address,
    private_parts,
    receiver_of,
    request_url,
)

_SHORTEST_SECRET = 4  # Masking the 1 of `?v=1` would only garble a reply.


class RequestTemplate:
    def __init__(self, settings: WebhookSettings) -> None:
        url, tls, own = request_url(settings.url), settings.tls or Tls(), own_headers(settings)
        self.receiver = receiver_of(settings.url)
        self.host, self.port = url.raw_host or "", url.port
        self.literal = [self.host] if literal_address(self.host) else None
        self.tls = url.scheme == "https"
        self.ca, self.server_name = (tls.ca, tls.server_name) if self.tls else (None, None)
        headers = [
            "Content-Type: application/json",
            "Expect:",
            *(["User-Agent: VIGIL"] if "user-agent" not in map(str.lower, own) else []),
            *(f"{name}: {value}" if value else f"{name};" for name, value in own.items()),
        ]
        self.connect_to = None
        if self.server_name:  # libcurl checks a certificate against the URL's host
            self.connect_to = f"::{url.host_subcomponent}:{self.port}"
            headers.append(f"Host: {url.host_port_subcomponent}")
            url = url.with_host(self.server_name)
        self.url = str(url)
        self.headers = [header.encode() for header in headers]
        self.security = repr((self.tls, self.ca, self.server_name, self.connect_to))
        self._keys = [signing_key(settings.secret)]
        self._grace_keys = self._keys + (
            [signing_key(settings.old_secret)] if settings.old_secret else []
        )
        self._grace_until = settings.grace_until
        texts = {settings.secret, settings.old_secret or "", settings.token or ""}
        texts.update(private_parts(settings.url), own.values())
        texts.update(value.rpartition(" ")[2] for value in own.values())
        self._secrets = sorted(
            (text.encode() for text in texts if len(text) >= _SHORTEST_SECRET), key=len
        )[::-1]

    def signing_keys(self, now: int) -> list[HMAC]:
        return self._grace_keys if now < self._grace_until else self._keys

    def masked(self, reply: bytes) -> bytes:
        """Receivers echo what they were sent, and credentials are write-only."""
        for secret in self._secrets:
            reply = reply.replace(secret, MASK.encode())
        return reply


def own_headers(settings: WebhookSettings) -> dict[str, str]:
    """Returns the headers that `headers`, `token` and the URL's login set. Each may be set once."""
    claims = [("`headers`", name, value) for name, value in (settings.headers or {}).items()]
    format = FORMATS[settings.format]
    if settings.token and format.token_header:
        claims.append(("`token`", format.token_header, format.token_prefix + settings.token))
    parts = urlsplit(settings.url)
    if parts.username or parts.password:
        login = base64.b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}"))
        claims.append(("the user in `url`", "Authorization", f"Basic {login.decode()}"))
    fields: dict[str, str] = {}
    for field, name, _ in claims:
        if (first := fields.setdefault(name.lower(), field)) != field:
            raise Invalid(f"{first} and {field} both set the {name} header; give only one of them")
    return {name: value for _, name, value in claims}

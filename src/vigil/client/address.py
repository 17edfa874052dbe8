"""Where the server is, and the key to show it."""

import os
from urllib.parse import quote, urlsplit

from vigil.errors import Invalid, Unauthorized
from vigil.secret_settings import secret_from

DEFAULT_URL = "http://127.0.0.1:8750"


def server_url(url: str | None = None) -> str:
    return (url or os.environ.get("VIGIL_URL") or DEFAULT_URL).strip().rstrip("/")


class Address:
    """A checked URL and key. Either comes from the environment when it is not given."""

    def __init__(self, url: str | None, key: str | None, key_variable: str) -> None:
        self.url = server_url(url)
        try:
            parts = urlsplit(self.url)
            self.secure = {"http": False, "https": True}[parts.scheme]
            self.port = parts.port or (443 if self.secure else 80)
            if not parts.hostname or "@" in parts.netloc or parts.query or parts.fragment:
                raise ValueError
        except (ValueError, KeyError):
            # The value stays out of the message: it may hold a password.
            raise Invalid(
                f"VIGIL_URL must look like {DEFAULT_URL} or https://vigil.example.com, "
                "with no user name or query"
            ) from None
        self.host = parts.hostname
        self.prefix = quote(parts.path, safe="/%")

        key = (key or secret_from(key_variable) or "").strip()
        if not key:
            raise Unauthorized(f"{key_variable} is not set; set it to a key of this VIGIL server")
        if not (key.isascii() and key.isprintable()):
            raise Unauthorized(f"{key_variable} holds a character that no key has; copy it again")
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

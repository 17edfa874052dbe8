"""What a format decides. The defaults are those of `json`, which sends the bare envelope."""

from contextlib import suppress
from typing import Any

import msgspec

from vigil.events.shapes import Event


class Message(msgspec.Struct, gc=False):
    """Everything that a delivery's body can be made from."""

    delivery_id: str
    event: Event
    org: str
    token: str | None
    public_url: str

    @property
    def envelope(self) -> bytes:
        return self.event.envelope(self.delivery_id, self.org)


class Format:
    title = "JSON"  # The console shows this name.
    body: Any = None  # OpenAPI describes the body by this type, or else by the envelope's.
    token_header: str | None = "Authorization"  # This header carries the webhook's token.
    token_prefix = "Bearer "
    secret_path = False  # If true, the URL's path is a credential and is masked.
    secret_path_hosts: tuple[str, ...] = ()  # These hosts have such a path in any format.
    read_by_people = False  # If true, a hold that has already ended is not announced.
    opens_incidents = False  # If true, the end of a hold is sent too, and never before the hold.
    reason_keys: tuple[str, ...] = ()  # A JSON reply gives its reason under one of these.

    def render(self, message: Message) -> bytes:
        return message.envelope

    def refuses(self, reply: bytes) -> bool:
        """Says whether a reply with a 2xx status is a failure all the same."""
        return False

    def warning(self, reply: bytes) -> str | None:
        """Returns what the operator should be told of a successful reply, if anything."""
        return None

    def reason(self, reply: bytes) -> str:
        """Returns the vendor's own short reason for a failure, which `last_error` quotes."""
        for key in self.reason_keys:
            match reply_field(reply, key):
                case str(reason) | [str(reason), *_] | [{"detail": str(reason)}, *_]:
                    return reason
        return ""

    def advice(self, status: int, reason: str) -> str | None:
        """Returns a remedy for a failure, where the vendor needs a special one."""
        return None


def reply_field(reply: bytes, key: str) -> object:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return msgspec.json.decode(reply, type=dict).get(key)
    return None

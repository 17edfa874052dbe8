"""The X-VIGIL-Signature header: `t=<unix>,v1=<hex hmac-sha256(secret, "{t}.{body}")>`.

Receivers import this, so it uses the standard library alone.
"""

import hmac
import time
from collections.abc import Sequence

Body = bytes | bytearray | memoryview | str

DEFAULT_TOLERANCE = 300
_TIMESTAMP_DIGITS = 15  # JavaScript's numbers are exact this far


def sign(secret: str, body: Body, timestamp: int | None = None) -> str:
    """The header's value for `body`, dated now or at `timestamp` (Unix seconds)."""
    if timestamp is None:
        timestamp = int(time.time())
    if not isinstance(timestamp, int) or not _is_timestamp(str(timestamp)):
        raise ValueError(f"timestamp must be whole Unix seconds, not {timestamp!r}")
    return signature_header([signing_key(secret)], _raw(body), timestamp)


def verify(
    secret: str,
    header: str | None,
    body: Body,
    tolerance: float = DEFAULT_TOLERANCE,
    *,
    now: int | None = None,
) -> bool:
    """Whether `header` signs the raw `body`, and is dated within `tolerance` seconds of now.

    No header makes it raise. An empty secret raises ValueError, and a parsed body TypeError.
    """
    return find_fault(secret, header, body, tolerance, now=now) is None


def find_fault(
    secret: str,
    header: str | None,
    body: Body,
    tolerance: float = DEFAULT_TOLERANCE,
    *,
    now: int | None = None,
) -> str | None:
    """Why `verify` says no, in words that are safe to log; None if it says yes."""
    key, raw = signing_key(secret), _raw(body)
    if not isinstance(header, str) or not header:
        return "the signature header is missing"
    parts = header.split(",")
    timestamps = [part[2:] for part in parts if part.startswith("t=")]
    signatures = [part[3:] for part in parts if part.startswith("v1=")]
    if len(timestamps) != 1 or not _is_timestamp(timestamps[0]) or not signatures:
        return "the signature header is not of the form t=<unix seconds>,v1=<hex>"

    timestamp = int(timestamps[0])
    expected = _signature(key, raw, timestamp)
    if not any(given.isascii() and hmac.compare_digest(given, expected) for given in signatures):
        return "no signature matches: the secret is wrong, or the body is not the bytes sent"

    age = (int(time.time()) if now is None else now) - timestamp
    if abs(age) <= tolerance:
        return None
    when = f"{age} s old" if age >= 0 else f"dated {-age} s in the future"
    return f"the signature matches but is {when}, and the tolerance is {tolerance} s"


def signature_header(keys: Sequence[hmac.HMAC], body: bytes, timestamp: int) -> str:
    """The header's value with one `v1` per key, in order."""
    return f"t={timestamp}" + "".join([f",v1={_signature(key, body, timestamp)}" for key in keys])


def _signature(key: hmac.HMAC, body: bytes, timestamp: int) -> str:
    mac = key.copy()
    mac.update(b"%d." % timestamp)
    mac.update(body)
    return mac.hexdigest()


def _is_timestamp(text: str) -> bool:
    is_decimal = len(text) <= _TIMESTAMP_DIGITS and text.isascii() and text.isdigit()
    return is_decimal and str(int(text)) == text


def signing_key(secret: str) -> hmac.HMAC:
    """Set up once, it can sign any number of bodies."""
    if not secret:
        raise ValueError("the secret is empty, so anyone could sign: pass the webhook's whsec_...")
    if not isinstance(secret, str):
        raise TypeError(f"the secret must be a string, not {type(secret).__name__}")
    return hmac.new(secret.encode(), digestmod="sha256")


def _raw(body: Body) -> bytes:
    if isinstance(body, str):
        return body.encode()
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    raise TypeError(
        f"the body must be the raw request bytes, not {type(body).__name__}: "
        "a body that has already been parsed cannot be signed or verified"
    )

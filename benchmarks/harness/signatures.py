"""Each system's signature scheme, as a check of a request's headers (in lower case) and body."""

import base64
import hmac
import time
from collections.abc import Callable

Headers = dict[bytes, bytes]
Check = Callable[[Headers, bytes], bool]

TOLERANCE_SECONDS = 300


def _fresh(timestamp: bytes) -> bool:
    return timestamp.isdigit() and abs(time.time() - int(timestamp)) <= TOLERANCE_SECONDS


def _hex_mac(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key, message, "sha256").hex().encode()


def vigil(secret: str) -> Check:
    key = secret.encode()

    def check(headers: Headers, body: bytes) -> bool:
        header = headers.get(b"x-vigil-signature", b"")
        timestamp, _, given = header.removeprefix(b"t=").partition(b",v1=")
        return _fresh(timestamp) and given == _hex_mac(key, timestamp + b"." + body)

    return check


def svix(secret: str) -> Check:
    key = base64.b64decode(secret.removeprefix("whsec_"))

    def check(headers: Headers, body: bytes) -> bool:
        timestamp = headers.get(b"svix-timestamp", b"")
        signed = b".".join((headers.get(b"svix-id", b""), timestamp, body))
        expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
        return _fresh(timestamp) and headers.get(b"svix-signature") == expected

    return check


def outpost(secret: str) -> Check:
    key = secret.encode()
    return lambda headers, body: headers.get(b"x-outpost-signature") == b"v0=" + _hex_mac(key, body)

"""Words a failed attempt as `cause: what to do`.

Anyone with the scope `read` sees this text, so it never quotes a library's message, which may
hold the URL, and of a reply it takes only a vendor's own short reason.
"""

import errno
import os
import re
import ssl
from contextlib import suppress
from email.utils import parsedate_to_datetime

import aiohttp
import msgspec
from yarl import URL

from vigil.visible import visible
from vigil.webhooks.connections import Blocked, Dial
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.notices import shorten
from vigil.webhooks.urls import receiver_of

LONGEST_PAUSE = 60

_UNTRUSTED = "is from a CA that is not trusted; give that CA's certificate in `tls.ca`"
_MISNAMED = "is for another name; set `tls.server_name` to the name in it, or correct `url`"
# By OpenSSL's X509_V_ERR numbers.
_CERTIFICATE_FAULTS = {
    2: _UNTRUSTED,
    9: "is not valid yet; check both machines' clocks",
    10: "has expired; renew it",
    18: "is self-signed; give it in `tls.ca`",
    19: _UNTRUSTED,
    20: _UNTRUSTED,
    21: _UNTRUSTED,
    62: _MISNAMED,
    64: _MISNAMED,
}
_STATUS_ADVICE = {
    401: "check `token`, `headers` and the secret that the receiver verifies with",
    403: "check `token`, `headers` and the secret that the receiver verifies with",
    404: "check the path in `url`",
    405: "the receiver must accept POST at `url`",
    407: "the proxy wants a login; put user:password@ in --proxy",
    410: "the receiver is gone; correct `url`, or deactivate the webhook",
    413: "raise the receiver's limit on the size of a body",
    429: "the receiver is limiting the rate; lower `max_concurrency`",
}
_REASON_KEYS = {"splunk_hec": ["text"], "datadog": ["errors"], "pagerduty": ["errors", "message"]}


def cause_of(error: str) -> str:
    """A word from a short list, for a metric's label."""
    return f"http_{error[5]}xx" if error.startswith("HTTP ") else error.partition(":")[0]


def explain_status(endpoint: Endpoint, status: int, location: str | None, reply: bytes) -> str:
    if 300 <= status < 400:
        place = ""
        if location:
            with suppress(ValueError):
                elsewhere = endpoint.target.url.join(URL(location))
                if elsewhere.host:
                    place = f" to {_safe(endpoint, receiver_of(str(elsewhere)))}"
        return f"HTTP {status}: a redirect{place}, which is never followed; put its end in `url`"
    reason = _safe(endpoint, _vendor_reason(endpoint.config.format, reply))
    said = "; ".join(filter(None, [reason, _STATUS_ADVICE.get(status)]))
    return f"HTTP {status}: {said}" if said else f"HTTP {status}"


def explain_fault(endpoint: Endpoint, fault: Exception, dial: Dial | None, timeout: float) -> str:
    """`dial` is None if the request went over a pooled connection."""
    receiver = endpoint.target.receiver
    connecting = dial is not None and not dial.connected
    match fault:
        case Blocked():
            return f"blocked: {fault}"
        case TimeoutError() if connecting:
            suspect = "the proxy" if dial and dial.proxied else "DNS and firewalls"
            return f"timeout: no connection to {receiver} within {timeout:g}s; check {suspect}"
        case TimeoutError():
            return (
                f"timeout: no answer from {receiver} within {timeout:g}s; "
                "it should answer first and work afterwards"
            )
        case aiohttp.ClientHttpProxyError(status=status):
            advice = _STATUS_ADVICE[407] if status == 407 else "check its rules and its log"
            return f"proxy: it answered HTTP {status} when asked for {receiver}; {advice}"
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientConnectorDNSError() if (
            dial and dial.proxied
        ):
            return "proxy: it cannot be reached; check --proxy"
        case aiohttp.ClientConnectorDNSError():
            return f"dns: the name in {receiver} does not resolve; check `url` and DNS"
        case aiohttp.ClientConnectorCertificateError(
            certificate_error=ssl.SSLCertVerificationError() as error
        ):
            problem = _CERTIFICATE_FAULTS.get(error.verify_code, f"fails: {error.verify_message}")
            return f"tls: the certificate of {receiver} {problem}"
        case aiohttp.ClientSSLError() | ssl.SSLError():
            return (
                f"tls: the handshake with {receiver} failed; check that this port speaks "
                "TLS 1.2 or later, and wants no client certificate"
            )
        case aiohttp.ClientConnectorError(errno=number) if number != errno.ECONNRESET:
            return _explain_connect(receiver, fault)
        case aiohttp.ClientConnectionError() | OSError():
            return f"reset: {receiver} closed the connection without an answer; check its log"
        case aiohttp.ClientError():
            return f"protocol: {receiver} did not answer in HTTP; check the scheme and the port"
    return f"error: the request to {receiver} failed with {type(fault).__name__}"


def requested_pause(retry_after: str, now: int) -> float:
    """Seconds; 0 for a header that is neither a number nor a date."""
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(retry_after).timestamp() - now / 1000
        except (ValueError, OverflowError):
            return 0
    return min(seconds, LONGEST_PAUSE) if seconds > 0 else 0


def _explain_connect(receiver: str, fault: OSError) -> str:
    # Errors from several addresses merge into one, which keeps only a number that they share.
    if fault.errno == errno.ECONNREFUSED or f"[Errno {errno.ECONNREFUSED}]" in str(fault.args):
        return f"refused: connection refused by {receiver}; check the port, and that it is running"
    why = f" ({os.strerror(fault.errno)})" if fault.errno else ""
    return f"unreachable: no connection to {receiver}{why}; check routes and firewalls"


def _vendor_reason(format: str, reply: bytes) -> str:
    if format == "slack":
        return reply.decode() if re.fullmatch(rb"[a-z_]{1,64}", reply) else ""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        for key in _REASON_KEYS.get(format, ()):
            match msgspec.json.decode(reply, type=dict).get(key):
                case str(reason) | [str(reason), *_] | [{"detail": str(reason)}, *_]:
                    return reason
    return ""


def _safe(endpoint: Endpoint, text: str) -> str:
    return shorten(visible(endpoint.target.masked(text.encode(errors="replace")).decode()), 160)

"""Describes a failed attempt as `cause: what to do`.

Anyone with the scope `read` sees this text, so it never quotes a library's message, which may
hold the URL, and of a reply it takes only a vendor's own short reason.
"""

import errno
import os
from contextlib import suppress

import pycurl

from vigil.visible import visible
from vigil.webhooks.formats.summary import shorten
from vigil.webhooks.subscriptions.request_template import RequestTemplate
from vigil.webhooks.subscriptions.urls import receiver_of
from vigil.webhooks.subscriptions.webhook import Webhook
from vigil.webhooks.transport.handles import Handle

_UNTRUSTED = "is from a CA that is not trusted; give that CA's certificate in `tls.ca`"
_MISNAMED = "is for another name; set `tls.server_name` to the name in it, or correct `url`"
# The keys are OpenSSL's X509_V_ERR numbers. libcurl checks the name itself, and leaves 0 or 1.
_CERTIFICATE_FAULTS = {
    0: _MISNAMED,
    1: _MISNAMED,
    2: _UNTRUSTED,
    7: _UNTRUSTED,
    9: "is not valid yet; check both machines' clocks",
    10: "has expired; renew it",
    18: "is self-signed; give it in `tls.ca`",
    19: _UNTRUSTED,
    20: _UNTRUSTED,
    21: _UNTRUSTED,
}
_STATUS_ADVICE = {
    401: "check `token`, `headers` and the secret that the receiver verifies with",
    403: "check `token`, `headers` and the secret that the receiver verifies with",
    404: "check the path in `url`",
    405: "the receiver must accept POST at `url`",
    407: "the proxy wants a login; put user:password@ in --proxy",
    410: "the receiver is gone; correct `url`, or deactivate the webhook",
    413: "raise the receiver's limit on the size of a body",
    429: "the receiver is limiting the rate, so VIGIL slows down",
}

UNREADABLE_SETTINGS = (
    "internal: the webhook's stored settings cannot be read; register it again, and replay"
)


def cause_of(error: str) -> str:
    """Returns a word from a short list, for a metric's label."""
    return f"http_{error[5]}xx" if error.startswith("HTTP ") else error.partition(":")[0]


def explain_own_fault(fault: Exception) -> str:
    return f"internal: VIGIL failed on this delivery with {type(fault).__name__}; see its log"


def explain_status(webhook: Webhook, handle: Handle, status: int) -> str:
    if 300 <= status < 400:
        place = ""
        with suppress(ValueError):
            location = handle.curl.getinfo(pycurl.REDIRECT_URL) or ""
            if location.startswith(("http://", "https://")):
                place = f" to {_safe(webhook, receiver_of(location))}"
        return f"HTTP {status}: a redirect{place}, never followed; put the final address in `url`"
    reason = _safe(webhook, webhook.format.reason(handle.reply))
    advice = webhook.format.advice(status, reason) or _STATUS_ADVICE.get(status)
    said = "; ".join(filter(None, [reason, advice]))
    return f"HTTP {status}: {said}" if said else f"HTTP {status}"


def explain_unresolved(template: RequestTemplate, *, proxied: bool) -> str:
    if proxied and template.tls:
        return (
            f"blocked: the name in {template.receiver} does not resolve here, so its address "
            "cannot be checked; check `url` and DNS, or, if the proxy refuses internal addresses "
            "itself, start the server with --proxy-checks-addresses"
        )
    if proxied:
        return (
            f"blocked: plain http to {template.receiver} needs a name that resolves here, "
            "into an --allow-network range; use https"
        )
    return f"dns: the name in {template.receiver} does not resolve; check `url` and DNS"


def explain_fault(handle: Handle, fault: int, timeout: float, proxied: bool) -> str:
    """`fault` is libcurl's error number."""
    receiver, detail = handle.template.receiver, handle.curl.getinfo
    if handle.refusal and not handle.sockets:
        return f"blocked: {handle.refusal}"
    if (status := detail(pycurl.HTTP_CONNECTCODE)) >= 300:
        advice = _STATUS_ADVICE[407] if status == 407 else "check its rules and its log"
        return f"proxy: it answered HTTP {status} when asked for {receiver}; {advice}"
    match fault:
        case pycurl.E_OPERATION_TIMEDOUT if not detail(pycurl.REQUEST_SIZE):
            suspect = "the proxy" if proxied else "the port and firewalls"
            return f"timeout: no connection to {receiver} within {timeout:g}s; check {suspect}"
        case pycurl.E_OPERATION_TIMEDOUT:
            return (
                f"timeout: no answer from {receiver} within {timeout:g}s; "
                "it should answer first and work afterwards"
            )
        case pycurl.E_COULDNT_CONNECT | pycurl.E_COULDNT_RESOLVE_PROXY if proxied:
            return "proxy: it cannot be reached; check --proxy"
        case pycurl.E_COULDNT_RESOLVE_HOST:
            return explain_unresolved(handle.template, proxied=False)
        case pycurl.E_COULDNT_CONNECT:
            return _explain_connect(receiver, detail(pycurl.OS_ERRNO))
        case pycurl.E_PEER_FAILED_VERIFICATION if proxied and not status:
            return "proxy: its certificate is not trusted; add its CA to the system's"
        case pycurl.E_PEER_FAILED_VERIFICATION:
            number = detail(pycurl.SSL_VERIFYRESULT)
            problem = _CERTIFICATE_FAULTS.get(number, f"fails with OpenSSL's X.509 error {number}")
            return f"tls: the certificate of {receiver} {problem}"
        case pycurl.E_SSL_PINNEDPUBKEYNOTMATCH:
            return f"tls: the certificate of {receiver} {_MISNAMED}"
        case pycurl.E_SSL_CACERT_BADFILE:
            return "tls: no trusted certificates could be read; set SSL_CERT_FILE, or `tls.ca`"
        case pycurl.E_SSL_CONNECT_ERROR:
            return (
                f"tls: the handshake with {receiver} failed; check that this port speaks "
                "TLS 1.2 or later, and wants no client certificate"
            )
        case pycurl.E_GOT_NOTHING | pycurl.E_RECV_ERROR | pycurl.E_SEND_ERROR:
            return f"reset: {receiver} closed the connection without an answer; check its log"
        case pycurl.E_OK | pycurl.E_UNSUPPORTED_PROTOCOL | pycurl.E_FTP_WEIRD_SERVER_REPLY:
            return f"protocol: {receiver} did not answer in HTTP; check the scheme and the port"
    return f"error: the request to {receiver} failed with libcurl's error {fault}"


def _explain_connect(receiver: str, number: int) -> str:
    if number == errno.ECONNREFUSED:
        return f"refused: connection refused by {receiver}; check the port, and that it is running"
    why = f" ({os.strerror(number)})" if number else ""
    return f"unreachable: no connection to {receiver}{why}; check routes and firewalls"


def _safe(webhook: Webhook, text: str) -> str:
    return shorten(visible(webhook.template.masked(text.encode(errors="replace")).decode()), 160)

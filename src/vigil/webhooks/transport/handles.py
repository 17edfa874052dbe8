"""Sets libcurl's handles up once and reuses them. Every connection passes the address check."""

import os
import socket
import ssl
import time
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

import pycurl

from vigil.webhooks.addresses import Network, objection
from vigil.webhooks.subscriptions.request_template import RequestTemplate

# The status decides the attempt. The body is read only to show it and to keep the connection.
_LONGEST_READ_BYTES = 16 * 1024
_LONGEST_READ_SECONDS = 1
_LONGEST_IDLE_SECONDS = 30  # Firewalls silently drop a connection that stays idle.
_MOST_IDLE_HANDLES = 1024
_ABORT = -1
_NO_KEY = f"sha256//{'A' * 43}="


@dataclass(frozen=True)
class Egress:
    allowed: Sequence[Network]
    proxy: str | None
    open_files: int


class Handle:
    """Carries one request at a time, to any webhook whose template has the same `security`."""

    def __init__(self, template: RequestTemplate, egress: Egress) -> None:
        self.curl = pycurl.Curl()
        self.reply = b""
        self.sockets = 0  # opened for this request
        self.sends = 0  # of this request
        self.refusal: str | None = None
        self.addresses: list[str] | None = None
        self.template = template
        self._egress = egress
        self._read_until = 0.0
        self._pins: list[str] = []
        self._sockets_at_send = 0
        self._fresh_only = False
        options: dict[int, Any] = {
            pycurl.URL: template.url,
            pycurl.PATH_AS_IS: 1,
            pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.NOSIGNAL: 1,
            pycurl.UPLOAD_BUFFERSIZE: 16 * 1024,  # Each handle keeps one, so it is the least.
            pycurl.MAXAGE_CONN: _LONGEST_IDLE_SECONDS,
            # Both are set even when empty, or the environment would decide.
            pycurl.PROXY: (egress.proxy or "").encode(),
            pycurl.NOPROXY: "",
            pycurl.WRITEFUNCTION: self._read,
            pycurl.OPENSOCKETFUNCTION: self._open_socket,
            pycurl.PREREQFUNCTION: self._before_send,
            **_trust(template, egress),
        }
        if template.connect_to:
            options[pycurl.CONNECT_TO] = [template.connect_to]
        if template.ca and template.server_name:
            # libcurl no longer reads a common name, which is all that a stock Splunk has. So it
            # checks the chain, then stops at any key that `accept_key` has not seen under the name.
            options[pycurl.SSL_VERIFYHOST] = options[pycurl.SSL_SESSIONID_CACHE] = 0
            options[pycurl.OPT_CERTINFO] = 1
            options[pycurl.PINNEDPUBLICKEY] = _NO_KEY
        for option, value in options.items():
            self.curl.setopt(option, value)

    def use_template(self, template: RequestTemplate) -> None:
        self.template, self.addresses = template, None
        self.curl.setopt(pycurl.URL, template.url)

    def use_addresses(self, addresses: list[str]) -> None:
        self.addresses = addresses
        listed = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
        self.curl.setopt(pycurl.RESOLVE, [f"+{self.template.host}:{self.template.port}:{listed}"])

    def set_timeout(self, timeout: float) -> None:
        self.curl.setopt(pycurl.TIMEOUT_MS, max(1, round(timeout * 1000)))

    def accept_key(self) -> bool:
        """Checks the unknown key at which libcurl stopped. Says whether to send again."""
        from vigil.webhooks.transport.certificates import pin_if_named  # It is seldom needed.

        chain = self.curl.getinfo_raw(pycurl.INFO_CERTINFO)
        pin = chain and pin_if_named(dict(chain[0]).get(b"Cert", b""), self.template.server_name)
        if not pin or pin in self._pins:
            return False
        self._pins.append(pin)
        self.curl.setopt(pycurl.PINNEDPUBLICKEY, ";".join(sorted(self._pins)))
        return True

    def insist_on_new_connection(self) -> bool:
        """Follows a resend that `_before_send` stopped. Says whether to send again."""
        if self._fresh_only or self.sends != 1:
            return False
        self._fresh_only = True
        self.curl.setopt(pycurl.FRESH_CONNECT, 1)
        return True

    def reset(self) -> None:
        self.reply, self.sockets, self.sends, self.refusal = b"", 0, 0, None
        if self._fresh_only:
            self._fresh_only = False
            self.curl.setopt(pycurl.FRESH_CONNECT, 0)

    def _before_send(self, _peer: str, _own: str, _peer_port: int, _own_port: int) -> int:
        """When a reused connection closes without an answer, libcurl sends the request again on
        up to five more from its pool. Only one resend is let through, on a new connection."""
        if self.sends and (self.sends > 1 or self.sockets == self._sockets_at_send):
            return pycurl.PREREQFUNC_ABORT
        self.sends += 1
        self._sockets_at_send = self.sockets
        return pycurl.PREREQFUNC_OK

    def _read(self, chunk: bytes) -> int:
        now = time.monotonic()
        if not self.reply:
            self._read_until = now + _LONGEST_READ_SECONDS
        self.reply += chunk
        enough = len(self.reply) > _LONGEST_READ_BYTES or now > self._read_until
        return _ABORT if enough else len(chunk)

    def _open_socket(self, _purpose: int, peer: Any) -> socket.socket | int:
        """Checks each new connection's address after DNS, so a name cannot change it later."""
        if not self._egress.proxy:
            address = ip_address(peer.addr[0])
            if refusal := objection(address, self._egress.allowed, tls=self.template.tls):
                self.refusal = self.refusal or refusal
                return pycurl.SOCKET_BAD
        self.sockets += 1
        try:
            opened = socket.socket(peer.family, peer.socktype, peer.protocol)
        except OSError:
            return pycurl.SOCKET_BAD
        # libcurl races a name's addresses. The lowest free number says how many files are open.
        if self.sockets > 1 and opened.fileno() > 0.75 * self._egress.open_files:
            opened.close()
            return pycurl.SOCKET_BAD
        return opened


class Handles:
    def __init__(self, egress: Egress) -> None:
        self._egress = egress
        self._idle: dict[str, list[Handle]] = {}
        self._count = 0

    def take(self, template: RequestTemplate) -> Handle:
        idle = self._idle.get(template.security)
        if not idle:
            return Handle(template, self._egress)
        self._count -= 1
        handle = idle.pop()
        if handle.template is not template:
            handle.use_template(template)
        return handle

    def put_back(self, handle: Handle) -> None:
        handle.reset()
        self._idle.setdefault(handle.template.security, []).append(handle)
        self._count += 1
        while self._count > _MOST_IDLE_HANDLES:
            self._close_oldest()

    def close(self) -> None:
        while self._idle:
            self._close_oldest()

    def _close_oldest(self) -> None:
        for handle in self._idle.pop(next(iter(self._idle))):
            handle.curl.close()
            self._count -= 1


def _trust(template: RequestTemplate, egress: Egress) -> dict[int, Any]:
    """Names the trusted CAs. libcurl parses a file only once, unless a folder comes with it."""
    options: dict[int, Any] = {}
    if template.tls or egress.proxy:
        system = ssl.get_default_verify_paths()
        # The system's own folder repeats its file, so only a folder that was asked for joins one.
        folder = os.environ.get(system.openssl_capath_env) or (not system.cafile and system.capath)
        if system.cafile:
            bundle = os.fsencode(system.cafile)
            options = {pycurl.CAINFO: bundle, pycurl.PROXY_CAINFO: bundle, pycurl.CAPATH: None}
        if folder:
            options |= dict.fromkeys([pycurl.CAPATH, pycurl.PROXY_CAPATH], os.fsencode(folder))
    if template.ca:
        options |= {pycurl.CAINFO_BLOB: template.ca, pycurl.CAINFO: None, pycurl.CAPATH: None}
    return options

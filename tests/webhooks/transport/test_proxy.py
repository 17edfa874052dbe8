import base64
import select
import socket
from ipaddress import ip_network

import pytest

from tests.webhooks.parts import HANGS, RawServer, pem, ping, read_request, tls_receiver

pytestmark = pytest.mark.one_engine


class Proxy(RawServer):
    """Leads every name to one port on loopback."""

    def __init__(self):
        super().__init__(self._serve)
        self.requests = []
        self.upstream_port = None

    def _serve(self, client):
        request = read_request(client)
        self.requests.append(request.decode())
        if self.upstream_port is None:
            client.sendall(b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", self.upstream_port)) as upstream:
            if request.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(request)
            other = {client: upstream, upstream: client}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def proxy():
    with Proxy() as server:
        yield server


def test_https_is_tunnelled_to_a_name_that_only_the_proxy_knows(start_vigil, proxy, authority):
    login = proxy.url.replace("//", "//vigil:p%40ss@")
    vigil = start_vigil(proxy=login, proxy_checks_addresses=True, allowed_networks=())
    with tls_receiver(authority, "outside.test") as receiver:
        proxy.upstream_port = receiver.server_port
        tls = {"ca": pem(authority)}
        assert ping(vigil, "https://outside.test/private", tls=tls, token="t0ken")["delivered"]
        assert "`tls.ca`" in ping(vigil, "https://outside.test/private")["error"]
        renamed = tls | {"server_name": "outside.test"}
        assert ping(vigil, "https://alias.test", tls=renamed)["delivered"]
    assert proxy.requests[0].startswith("CONNECT outside.test:443 ")
    assert proxy.requests[-1].startswith("CONNECT alias.test:443 ")
    assert f"Basic {base64.b64encode(b'vigil:p@ss').decode()}" in proxy.requests[0]
    assert "t0ken" not in proxy.requests[0]
    assert receiver.requests[0].headers["Proxy-Authorization"] is None


def test_a_name_with_any_refused_address_never_reaches_the_proxy(start_vigil, proxy, names):
    vigil = start_vigil(proxy=proxy.url, allowed_networks=(ip_network("127.0.0.1/32"),))
    names["mixed.test"] = ["127.0.0.1", "127.0.0.2"]
    assert ping(vigil, "https://mixed.test")["error"].startswith("blocked: 127.0.0.2 is")
    assert ping(vigil, "http://unknown.test")["error"].startswith("blocked: plain http")
    assert proxy.requests == []


def test_an_allowed_range_is_reached_through_the_proxy(start_vigil, proxy, receiver, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    proxy.upstream_port = receiver.server_port
    assert ping(start_vigil(proxy=proxy.url), f"{receiver.url}/hook")["delivered"]
    assert proxy.requests[0].startswith(f"POST {receiver.url}/hook ")


def test_a_proxy_in_the_environment_is_ignored(vigil, proxy, receiver, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.setenv("http_proxy", proxy.url)
    assert ping(vigil, receiver.url)["delivered"]
    assert proxy.requests == []


def test_a_proxys_refusal_is_told_apart_from_the_receivers(start_vigil, proxy, names):
    names["outside.test"] = HANGS  # as where DNS queries are dropped
    vigil = start_vigil(proxy=proxy.url, proxy_checks_addresses=True, delivery_timeout=2000)
    result = ping(vigil, "https://outside.test")
    assert result["status_code"] is None
    assert result["error"].startswith("proxy: it answered HTTP 407")


def test_a_proxy_that_is_down_is_named_and_not_bypassed(start_vigil, receiver):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        vigil = start_vigil(proxy=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert ping(vigil, receiver.url)["error"] == "proxy: it cannot be reached; check --proxy"
    assert receiver.requests == []


@pytest.mark.parametrize("known", [{}, {"outside.test": HANGS}])
def test_a_name_that_cannot_be_checked_here_is_refused_by_default(start_vigil, proxy, names, known):
    names.update(known)
    error = ping(start_vigil(proxy=proxy.url, delivery_timeout=500), "https://outside.test")[
        "error"
    ]
    assert error.startswith("blocked: the name in https://outside.test does not resolve here")
    assert "--proxy-checks-addresses" in error
    assert proxy.requests == []

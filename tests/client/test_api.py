import socket
import ssl

import pytest
import trustme

from tests.support.stub_gate import ALLOWED, HANG, refusing_url, stub_gate, too_many
from vigil.client import AsyncGate
from vigil.client.api import Api, segment
from vigil.client.errors import ApiError, Unreachable
from vigil.errors import Invalid, Unauthorized


def test_one_connection_serves_many_requests():
    with stub_gate((200, {})) as server, Api(server.url, "key") as api:
        assert [api.get("/agents") for _ in range(3)] == [{}] * 3
    assert len(server.connections) == 1


def test_a_connection_that_the_server_has_closed_is_replaced():
    with stub_gate((200, {})) as server, Api(server.url, "key") as api:
        api.get("/agents")
        server.connections[0].shutdown(socket.SHUT_RDWR)
        assert api.post("/events") == {}
    assert (len(server.connections), len(server.requests)) == (2, 2)


def test_an_error_keeps_the_servers_words():
    reply = (409, {"error": {"code": "conflict", "message": "already decided"}})
    with stub_gate(reply) as server, pytest.raises(ApiError, match=r"^already decided$") as caught:
        Api(server.url, "key").post("/actions/1/review")
    assert (caught.value.status, caught.value.code) == (409, "conflict")


@pytest.mark.parametrize("secure", [False, True])
def test_a_429_is_repeated_even_if_it_came_before_the_body_was_read(secure, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    body = b"x" * 2**24  # more than the sockets' buffers take
    with stub_gate((200, {}), unread=[too_many(0)], tls=tls if secure else None) as server:
        assert Api(server.url, "key").post("/events", body) == {}
    assert [len(each.body) for each in server.requests] == [len(body)]


def test_a_429_is_repeated_only_within_the_time_limit():
    with stub_gate(too_many(0)) as server, pytest.raises(ApiError, match="its share") as caught:
        Api(server.url, "key", timeout=1).get("/agents")
    assert (caught.value.status, caught.value.code) == (429, "too_many_requests")
    assert 2 <= len(server.requests) <= 4


def test_a_503_is_not_repeated_since_the_request_may_have_taken_effect():
    with stub_gate((503, b"", {"Retry-After": 0})) as server, pytest.raises(ApiError):
        Api(server.url, "key").post("/events")
    assert len(server.requests) == 1


def test_a_redirect_is_not_followed():
    with stub_gate((302, b"", {"Location": "/elsewhere"})) as server:
        with pytest.raises(ApiError, match="redirect"):
            Api(server.url, "key").get("/keys")
        assert len(server.requests) == 1


def test_no_answer_is_unreachable():
    with refusing_url() as url, pytest.raises(Unreachable, match="refused"):
        Api(url, "key").get("/keys")
    with stub_gate(HANG) as server, pytest.raises(Unreachable, match="timed out"):
        Api(server.url, "key", timeout=0.05).get("/keys")


async def test_https_needs_a_trusted_certificate(monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with stub_gate(ALLOWED, tls=tls) as server:
        with pytest.raises(Unreachable, match="certificate"):
            Api(server.url, "key").get("/keys")
        with pytest.raises(Unreachable, match="certificate"):
            await AsyncGate(server.url, "key").check("read", {})
        with authority.cert_pem.tempfile() as path:
            monkeypatch.setenv("SSL_CERT_FILE", path)
            assert Api(server.url, "key").get("/keys") == ALLOWED[1]


def test_pages_are_fetched_up_to_the_limit():
    pages = (200, {"items": [1, 2], "next_cursor": "c"}), (200, {"items": [3], "next_cursor": "d"})
    with stub_gate(*pages) as server:
        items = Api(server.url, "key").items("/actions", limit=3, review="pending", agent_id=None)
        assert list(items) == [1, 2, 3]
    assert [each.path for each in server.requests] == [
        "/actions?review=pending&limit=3",
        "/actions?review=pending&cursor=c&limit=1",
    ]


def test_bytes_go_as_they_are_and_a_value_stays_in_its_segment():
    with stub_gate((200, {})) as server:
        Api(f"{server.url}/vigil/", "key").put(f"/agents/{segment('a/b?c é')}", b"default: hold")
    [request] = server.requests
    assert (request.path, request.body) == ("/vigil/agents/a%2Fb%3Fc%20%C3%A9", b"default: hold")


def test_the_environment_may_come_from_a_file_with_windows_line_ends(monkeypatch):
    with stub_gate((200, b"text")) as server:
        monkeypatch.setenv("VIGIL_URL", f"{server.url}/\r")
        monkeypatch.setenv("VIGIL_API_KEY", "key\r")
        assert Api().text("/ledger/checkpoint") == "text"
    assert server.requests[0].headers["Authorization"] == "Bearer key"


@pytest.mark.parametrize(
    "url",
    ["localhost:8750", "ftp://localhost", "http://", "http://u:hunter2@localhost", "http://["],
)
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(Invalid, match="VIGIL_URL") as caught:
        Api(url, "key")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("key", ["", "key\nX-Other: 1", "“key”"])
def test_a_missing_or_mangled_key_names_its_variable(key, monkeypatch):
    monkeypatch.setenv("VIGIL_API_KEY", key)
    with pytest.raises(Unauthorized, match="VIGIL_API_KEY"):
        Api()

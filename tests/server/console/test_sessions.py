import re
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from tests.server.console.visitor import Visitor, action_at, hold, words
from vigil.orgs.keys import authenticate
from vigil.server.console import console_views, sign_in_link

one_engine = pytest.mark.one_engine


def link_for(vigil):
    key = vigil.call(vigil.services.db.read, authenticate, vigil.key)
    address = sign_in_link(vigil.services, key)
    return address.removeprefix(vigil.url), parse_qs(urlsplit(address).query)["link"][0]


def path_of(view):
    return re.sub(r"\{.*\}", "1", view.path)


def test_the_cookie_is_http_only_and_holds_no_key(vigil):
    visitor = Visitor(vigil.url)
    cookie = visitor.post("/console/sign-in", key=f" {vigil.key}\r\n").headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and "Secure" not in cookie
    assert vigil.key not in cookie
    assert visitor.signed_in


@one_engine
def test_the_cookie_is_secure_behind_https(start_vigil):
    vigil = start_vigil(public_url="https://vigil.example.com")
    visitor = Visitor(vigil.url)
    origin = {"Origin": "https://vigil.example.com"}
    cookie = visitor.post("/console/sign-in", origin, key=vigil.key).headers["Set-Cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie
    assert visitor.signed_in


@one_engine
def test_the_cookie_does_not_open_the_api(admin):
    assert admin.get("/actions").status == 401


def test_a_session_outlives_a_restart_and_then_expires(vigil, admin):
    vigil.restart()
    vigil.advance("6d23h")
    assert admin.signed_in
    vigil.advance("1h")
    assert not admin.signed_in


def test_signing_out_ends_the_session_on_every_node(vigil, admin, start_vigil, engine):
    copy = Visitor(start_vigil().url if engine == "postgres" else vigil.url)
    copy.cookies = dict(admin.cookies)
    assert copy.signed_in
    admin.submit("/console/sign-out")
    assert not admin.signed_in and not copy.signed_in


def test_revoking_the_key_ends_the_session(vigil, visitor_with):
    reviewer, path = visitor_with("review"), hold(vigil)
    csrf = reviewer.csrf
    vigil.delete(f"/keys/{vigil.get('/keys')['items'][1]['id']}")
    reply = reviewer.post(f"{path}/review", csrf=csrf, outcome="released")
    assert reply.headers["Location"] == f"/console/sign-in?next={quote(path, safe='')}"
    assert action_at(vigil, path)["review"] == "pending"


@one_engine
def test_only_a_key_that_can_read_signs_in(vigil):
    for key, status, reason in [
        ("not-a-key", 401, "not known"),
        (vigil.agent().key, 403, "scope read"),
        (vigil.new_key("publish").key, 403, "scope read"),
    ]:
        reply = Visitor(vigil.url).post("/console/sign-in", key=key)
        assert (reply.status, reply.headers["Set-Cookie"]) == (status, None)
        assert reason in words(reply) and key.encode() not in reply.body


@one_engine
def test_signing_in_leads_only_to_the_console(vigil):
    def destination(wanted):
        path = f"/console/sign-in?next={quote(wanted, safe='')}"
        return Visitor(vigil.url).post(path, key=vigil.key).headers["Location"]

    assert destination("/console/agent?id=a%2Fb") == "/console/agent?id=a%2Fb"
    for wanted in [
        "https://example.com/console",
        "//example.com",
        "/\\example.com",
        "/console/..//example.com",
        "/console/%2e%2e/keys",
        "/console\n",
        "/console?\r\nSet-Cookie: a=b",
    ]:
        assert destination(wanted) == "/console"


def test_a_link_signs_in_once(vigil):
    path, token = link_for(vigil)
    visitor = Visitor(vigil.url)
    assert vigil.key not in path
    assert "Continue as admin" in visitor.read(path)
    assert not visitor.signed_in
    visitor.post("/console/sign-in", link=token)
    assert visitor.get(path).headers["Location"] == "/console"
    visitor.submit("/console/sign-out")
    assert visitor.post("/console/sign-in", link=token).status == 401
    assert "already used" in visitor.read(path)


@one_engine
def test_an_old_or_damaged_link_is_refused(vigil):
    _, token = link_for(vigil)
    for damaged in [token[:-2], token[4:], "é", "A", "AAAA"]:
        assert Visitor(vigil.url).post("/console/sign-in", link=damaged).status == 401
    vigil.advance("30m")
    assert Visitor(vigil.url).post("/console/sign-in", link=token).status == 401


@one_engine
def test_every_form_needs_its_own_session_s_token_and_site(admin, visitor_with):
    others = visitor_with("admin").csrf
    for view in console_views():
        if view.method == "POST" and not view.public:
            for headers, csrf in [
                ({}, ""),
                ({}, "é"),
                ({}, others),
                ({"Sec-Fetch-Site": "cross-site"}, admin.csrf),
                ({"Sec-Fetch-Site": "same-site"}, admin.csrf),
                ({"Origin": "https://example.com"}, admin.csrf),
                ({"Origin": "null"}, admin.csrf),
            ]:
                assert admin.post(path_of(view), headers, csrf=csrf).status == 403, view.path


@one_engine
def test_another_site_cannot_sign_a_browser_in(vigil):
    headers = {"Sec-Fetch-Site": "cross-site"}
    reply = Visitor(vigil.url).post("/console/sign-in", headers, key=vigil.key)
    assert (reply.status, reply.headers["Set-Cookie"]) == (403, None)


@one_engine
def test_no_page_is_stored_or_framed_or_runs_inline_code(vigil, admin):
    path = hold(vigil)
    for address in ["/console", path, f"{path}/json", "/console/nothing", "/console/sign-in"]:
        headers = admin.get(address).headers
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert headers["Cache-Control"] == "no-store"

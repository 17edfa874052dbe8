"""The code flow, against a provider that behaves and one that does not."""

import hashlib
import hmac
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme
from joserfc import jwt

from tests.server.console.visitor import MARKUP, Visitor, action_at, hold, words
from tests.server.sso.mock_provider import MockProvider, encoded, new_key
from tests.server.sso.signing_in import SingleSignOn, entries, map_group
from tests.support.waiting import eventually
from vigil.times import Clock

DISCOVERY = "/.well-known/openid-configuration"
TABLES = ("identities", "people", "dependencies", "finished_sign_ins", "console_sessions")


def stored_rows(vigil):
    def count(tx):
        return sum(tx.value(f"SELECT count(*) FROM {table}") for table in TABLES)

    return vigil.call(vigil.services.db.read, count)


def assert_refused(visitor, reply, status, phrase):
    assert (reply.status, phrase in words(reply)) == (status, True), words(reply)
    assert not visitor.signed_in


def test_a_link_to_a_hold_leads_back_to_it_and_the_review_has_the_handle(sso, vigil):
    handle, page = sso.provider.add("reviewer", "reviewers", "finance"), hold(vigil)
    stranger = Visitor(vigil.url)
    sign_in_page = stranger.get(stranger.get(page).headers["Location"]).body.decode()
    assert f"/console/sso/start?next={page.replace('/', '%2F')}" in sign_in_page

    visitor, reply = sso.attempt("reviewer", page)
    assert reply.headers["Location"] == page
    visitor.submit(f"{page}/review", outcome="released")
    assert action_at(vigil, page)["reviewer"] == handle
    person = sso.person("reviewer")
    assert (person["status"], person["scopes"]) == ("active", ["review"])
    assert person["groups"] == ["finance", "reviewers"]
    assert [(one["kind"], one["by"]) for one in entries(vigil, "person.")] == [
        ("person.changed", "vigil:provider"),
        ("person.signed_in", handle),
    ]
    assert visitor.get("/console/webhooks/new").status == 403
    assert [key["name"] for key in vigil.items("/keys") if key["person"]] == []

    cookies = dict(visitor.cookies)
    visitor.submit("/console/sign-out")
    visitor.cookies = cookies
    assert not visitor.signed_in


@pytest.mark.one_engine
def test_a_token_that_is_wrong_in_any_way_is_refused(sso, vigil, provider):
    provider.add("reviewer", "reviewers")
    honest, public = provider.sign, provider.key.as_pem(private=False)

    def unsigned(claims):
        return f"{encoded({'alg': 'none'})}.{encoded(claims)}."

    def with_the_public_key(claims):
        text = f"{encoded({'alg': 'HS256', 'kid': provider.key.kid})}.{encoded(claims)}"
        return f"{text}.{encoded(hmac.digest(public, text.encode(), hashlib.sha256))}"

    def signed_by(key):
        return lambda claims: jwt.encode({"alg": "ES256", "kid": key.kid}, claims, key)

    now = provider.clock.now() // 1000
    for changes, sign, phrase in [
        ({"nonce": "another"}, honest, "its nonce is not this sign-in's"),
        ({"nonce": None}, honest, "its nonce is not this sign-in's"),
        ({"aud": "another"}, honest, "its audience is another client"),
        ({"aud": ["vigil", "another"], "azp": "another"}, honest, "audience is another client"),
        ({"iss": "https://id.example.com"}, honest, "it is from another issuer"),
        ({"exp": now - 61}, honest, "it has expired"),
        ({"exp": None}, honest, "it has expired"),
        ({"exp": "never"}, honest, "it has expired"),
        ({"iat": now + 600}, honest, "dated in the future"),
        ({"sub": None}, honest, "'sub' is missing"),
        ({}, signed_by(new_key(provider.key.kid)), "its signature is not the provider's"),
        ({}, signed_by(new_key()), "its signature is not the provider's"),
        ({}, unsigned, "no signature by one of the provider's public keys"),
        ({}, with_the_public_key, "no signature by one of the provider's public keys"),
        ({}, lambda claims: "junk", "it is not a signed JWT"),
        ({}, lambda claims: f"{encoded([])}.{encoded([])}.", "it is not a signed JWT"),
        ({}, lambda claims: None, "it is not an ID token"),
    ]:
        provider.changed_claims, provider.sign = changes, sign
        assert_refused(*sso.attempt("reviewer"), 401, phrase)
    assert stored_rows(vigil) == 0
    provider.sign = honest
    assert sso.sign_in("reviewer").signed_in


@pytest.mark.one_engine
def test_an_answer_counts_only_in_the_browser_that_asked_and_only_for_a_while(sso, vigil, provider):
    provider.add("reviewer", "reviewers")
    visitor, callback = sso.begin("reviewer")
    other, others_callback = sso.begin("reviewer")
    for browser, path in [
        (Visitor(vigil.url), callback),
        (other, callback),
        (visitor, callback.replace("state=", "state=AAAA")),
        (visitor, callback.replace("state=", "state=%C3%A9")),
        (visitor, callback.replace("state=", "other=")),
    ]:
        assert_refused(browser, browser.get(path), 401, "this sign-in's state is wrong")
    assert_refused(visitor, visitor.get(f"{callback}.example"), 401, "from another issuer")
    declined = visitor.get(callback.replace("code=", "error=%3Cscript%3Edenied&x="))
    assert_refused(visitor, declined, 401, "did not sign you in, and said: <script>denied")
    assert provider.requests["/token"] == 0

    # PKCE keeps a stolen code from working in the thief's own sign-in.
    stolen = f"{callback.partition('&')[0]}&{others_callback.partition('&')[2]}"
    assert_refused(other, other.get(stolen), 401, "refused this code")
    vigil.advance("10m")
    assert_refused(other, other.get(others_callback), 401, "over 10 minutes ago")


def test_a_code_works_once_and_is_not_shown_to_the_provider_again(sso, vigil, provider):
    provider.add("reviewer", "reviewers")
    visitor, callback = sso.begin("reviewer")
    copy = Visitor(vigil.url)
    copy.cookies = dict(visitor.cookies)
    assert visitor.get(callback).status == 303
    assert_refused(copy, copy.get(callback), 401, "were already used")
    assert provider.requests["/token"] == 1

    thief, own_callback = sso.begin("reviewer")
    reused = f"{callback.partition('&')[0]}&{own_callback.partition('&')[2]}"
    assert_refused(thief, thief.get(reused), 401, "has expired or was already used")


@pytest.mark.one_engine
def test_each_tab_comes_back_to_its_own_page_and_never_to_another_site(sso, provider):
    provider.add("reviewer", "reviewers")
    wanted = ["/console/agents", "/console/ledger", "https://example.com/", "//example.com"]
    visitor = Visitor(sso.vigil.url)
    callbacks = [sso.begin("reviewer", path, visitor)[1] for path in wanted]
    reached = [visitor.get(callback).headers["Location"] for callback in callbacks]
    assert reached == [*wanted[:2], "/console", "/console"]


@pytest.mark.one_engine
def test_a_rotated_key_works_at_once_and_the_old_one_stops(sso, provider):
    sso.sign_in("reviewer", "reviewers")
    old = provider.key
    for kid in ("next", "next"):  # Some providers keep the id.
        provider.key = new_key(kid)
        assert sso.sign_in("reviewer").signed_in
    provider.sign = lambda claims: jwt.encode({"alg": "ES256", "kid": old.kid}, claims, old)
    assert_refused(*sso.attempt("reviewer"), 401, "signature")


def test_someone_with_no_mapped_group_or_no_fit_handle_gets_nothing(sso, vigil, provider):
    for claims, phrase in [
        ({"groups": ["sales", "Reviewers"]}, "is in no group that has access"),
        ({"groups": None}, "is in no group that has access"),
        ({"email_verified": False}, "is verified as your address"),
        ({"email_verified": "false"}, "is verified as your address"),
        ({"email_verified": None}, "is verified as your address"),
        ({"email": None}, "claim 'email' is missing"),
        ({"email": "a\nb@example.com"}, "not one line of text"),
        ({"email": "vigil:operator"}, "cannot be a person's name"),
        ({"groups": [{"name": "reviewers"}]}, "claim 'groups'"),
    ]:
        provider.add("someone", "reviewers", **claims)
        assert_refused(*sso.attempt("someone"), 403, phrase)
    assert vigil.items("/people") == entries(vigil, "person.") == []
    assert vigil.call(vigil.services.db.read, lambda tx: tx.all("SELECT * FROM identities")) == []


def test_a_handle_and_its_subject_stay_bound_to_each_other(sso, provider):
    sso.sign_in("first", "reviewers")
    for email in ("first@example.com", "First@Example.com"):
        provider.add("second", "admins", email=email)
        assert_refused(*sso.attempt("second"), 403, "belongs to another account")
    assert sso.person("first")["scopes"] == ["review"]

    provider.add("first", "reviewers", email="FIRST@example.com")
    assert "first@example.com" in sso.sign_in("first").read("/console")
    provider.add("first", "reviewers", email="renamed@example.com")
    assert_refused(*sso.attempt("first"), 403, "first signed in as 'first@example.com'")
    sso.next_check("first")
    assert sso.person("first")["status"] == "dropped"


@pytest.mark.one_engine
def test_other_claims_come_from_the_user_info_of_the_same_subject(start_vigil, provider):
    provider.claims_in_token = False
    provider.changed_metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    sso = SingleSignOn(start_vigil, provider, handle_claim="login", groups_claim="team")
    provider.add("someone", "admins", login=MARKUP, team="readers", email_verified=False)
    page = sso.sign_in("someone").get("/console")
    assert MARKUP in words(page) and b"<script>alert" not in page.body
    assert [(one["handle"], one["scopes"]) for one in sso.vigil.items("/people")] == [
        (MARKUP, ["read"])
    ]
    provider.changed_userinfo = {"sub": "another"}
    assert_refused(*sso.attempt("someone"), 401, "about someone else")


@pytest.mark.one_engine
def test_one_address_being_verified_says_nothing_of_another(sso, provider):
    provider.accounts["someone"] = {"email": "other@example.com", "groups": ["reviewers"]}
    provider.changed_claims = {"email": "own@example.com", "email_verified": True, "groups": None}
    assert_refused(*sso.attempt("someone"), 403, "'other@example.com' is verified")


def test_someone_in_several_orgs_chooses_unless_the_link_says_which(sso, vigil, provider):
    other, _ = vigil.new_org("other"), vigil.new_org("closed")
    map_group(other, "reviewers", "read")
    provider.add("reviewer", "reviewers")
    visitor, reply = sso.attempt("reviewer", "/console/agents")
    chooser, copy = reply.headers["Location"], Visitor(vigil.url)
    copy.cookies = dict(visitor.cookies)
    assert visitor.read(chooser).endswith("acme other")
    assert not visitor.signed_in and other.items("/people") == []
    assert visitor.post(chooser, org="closed").status == 403
    assert visitor.post(chooser, {"Sec-Fetch-Site": "cross-site"}, org="other").status == 403
    assert visitor.post(chooser, org="other").headers["Location"] == "/console/agents"
    assert "reviewer@example.com · other" in visitor.read("/console")
    copy.post(chooser, org="acme")
    assert not copy.signed_in

    page = hold(vigil)
    assert "Choose another org" in words(visitor.get(page))
    copy.cookies = dict(visitor.cookies)
    vigil.advance("5m")
    assert visitor.post(f"/console/sso/orgs?next={page}", org="acme").headers["Location"] == page
    assert "Release" in visitor.read(page) and not copy.signed_in

    for org, slug in ((vigil, "acme"), (other, "other")):
        page = hold(org)
        visitor, reply = sso.attempt("reviewer", page)
        assert reply.headers["Location"] == page and f"· {slug}" in visitor.read(page)

    other.post("/people/reviewer@example.com/disable")
    assert "· acme" in sso.sign_in("reviewer").read("/console")
    with_key = Visitor(vigil.url).sign_in(vigil.new_key("read", name="reviewer@example.org").key)
    assert with_key.post("/console/sso/orgs", org="acme").status == 403


@pytest.mark.postgres_only
def test_any_node_finishes_what_another_began(sso, provider):
    second = sso.add_node()
    second.services.public_url = sso.vigil.url
    provider.add("reviewer", "reviewers")
    visitor, callback = sso.begin("reviewer")
    visitor.url = second.url
    assert visitor.get(callback).status == 303
    visitor.url = sso.vigil.url
    assert visitor.signed_in


@pytest.mark.one_engine
def test_strangers_store_nothing_and_cost_the_provider_one_request(sso, vigil, provider):
    def start(_):
        return Visitor(vigil.url).get("/console/sso/start").headers["Location"]

    with ThreadPoolExecutor(8) as pool:
        asked = [dict(parse_qsl(urlsplit(url).query)) for url in pool.map(start, range(100))]
    assert provider.requests == {DISCOVERY: 1} and stored_rows(vigil) == 0
    for name in ("state", "nonce", "code_challenge"):
        assert len({each[name] for each in asked}) == 100
    assert asked[0]["scope"] == "openid email groups offline_access"


@pytest.mark.one_engine
def test_made_up_codes_reach_the_provider_a_few_at_a_time_and_delay_no_check(sso, vigil, provider):
    sso.sign_in("reviewer", "reviewers")
    stranger, callback = sso.begin("nobody")
    answer, waiting, go_on = provider.answer, [], threading.Event()

    def keep_codes_waiting(path, form, authorization):
        if "code" in form:
            waiting.append(form)
            go_on.wait(30)
        return answer(path, form, authorization)

    provider.answer, stored = keep_codes_waiting, stored_rows(vigil)
    with ThreadPoolExecutor(20) as pool:
        replies = pool.map(stranger.get, [callback] * 20)
        eventually(lambda: len(waiting) >= 4)
        sso.next_check("reviewer")
        at_once = len(waiting)
        go_on.set()
        assert {reply.status for reply in replies} == {401}
    assert (at_once, stored_rows(vigil)) == (4, stored)


@pytest.mark.one_engine
def test_keys_sign_in_while_the_provider_hangs_or_fails(sso, vigil, provider):
    provider.answering.clear()
    provider.failing = {DISCOVERY}
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(Visitor(vigil.url).get, "/console/sso/start")
        eventually(lambda: provider.requests[DISCOVERY])
        visitor = Visitor(vigil.url)
        assert "API key" in visitor.read("/console/sign-in")
        assert visitor.sign_in(vigil.key).signed_in and not waiting.done()
        provider.answering.set()
    assert waiting.result().status == 503
    assert "or sign in with a key" in words(waiting.result())
    provider.failing = set()
    vigil.advance("2s")
    assert sso.sign_in("reviewer", "reviewers").signed_in


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"issuer": "https://id.example.com"}, "--oidc-issuer must be exactly its own"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "does not start with https"),
        ({"token_endpoint": None}, "token_endpoint"),
        ({"padding": "x" * 2**20}, "sent over 1 MiB"),
    ],
)
def test_the_log_says_what_is_wrong_with_the_provider(sso, provider, changes, cause, caplog):
    provider.changed_metadata = changes
    assert Visitor(sso.vigil.url).get("/console/sso/start").status == 503
    assert any(cause in getattr(line, "fields", {}).get("cause", "") for line in caplog.records)


@pytest.mark.one_engine
def test_a_private_ca_is_trusted_only_when_it_is_given(start_vigil):
    ca, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    with MockProvider(Clock(), tls) as provider:
        sso = SingleSignOn(start_vigil, provider)
        assert Visitor(sso.vigil.url).get("/console/sso/start").status == 503
        pem = ca.cert_pem.bytes().decode()
        sso.vigil.restart(provider=replace(sso.vigil.settings.provider, ca=pem))
        assert sso.sign_in("reviewer", "reviewers").signed_in


@pytest.mark.one_engine
def test_without_a_provider_nothing_offers_or_loads_one(start_vigil):
    visitor = Visitor(start_vigil().url)
    assert b"/sso/" not in visitor.get("/console/sign-in").body
    assert_refused(visitor, visitor.get("/console/sso/start"), 404, "no identity provider")
    program = (
        "import sys, vigil.server.server as s; from vigil.server.console import console_views; "
        "console_views(); s.declared_in(s.jobs.__name__, s.jobs.Job); "
        "print({'authlib', 'joserfc'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"

"""`token`, `headers`, PATCH and rotation; and that no credential is ever shown."""

import base64
import json

import pytest

from tests.support.process import served
from tests.support.receiver import Receiver
from tests.support.waiting import eventually
from tests.webhooks.parts import attempted, path, pem, ping, publish_many, settled
from vigil import verify
from vigil.webhooks.outbox import cancel
from vigil.webhooks.subscriptions import registry
from vigil.webhooks.subscriptions.urls import masked_url


def signatures(vigil, webhook, receiver):
    """One header for each `v1` of a fresh ping, and its body."""
    vigil.post(path(webhook, "/test"))
    request = receiver.requests[-1]
    t, *values = request.headers["X-VIGIL-Signature"].split(",")
    return [f"{t},{value}" for value in values], request.body


def signers(vigil, webhook, receiver, secrets):
    headers, body = signatures(vigil, webhook, receiver)
    now = vigil.clock.now() // 1000
    return [key for header in headers for key in secrets if verify(key, header, body, now=now)]


@pytest.mark.one_engine
def test_credentials_go_where_the_receiver_wants_them(vigil, receiver):
    ping(vigil, receiver.url, token="t0ken", headers={"X-Team": "ops", "user-agent": "x", "E": ""})
    ping(vigil, receiver.url.replace("//", "//us%C3%A9r:p%40ss:word@"))
    ping(vigil, receiver.url, headers={"aUTHorization": "Custom abc"})
    first, second, third = (request.headers for request in receiver.requests)
    assert (first["Authorization"], first["X-Team"], first["E"]) == ("Bearer t0ken", "ops", "")
    assert first.get_all("User-Agent") == ["x"]
    assert (
        base64.b64decode(second["Authorization"].removeprefix("Basic ")).decode()
        == "usér:p@ss:word"
    )
    assert third.get_all("Authorization") == ["Custom abc"]


@pytest.mark.one_engine
def test_no_answer_log_metric_ledger_entry_or_file_shows_a_credential(settings, receiver, tmp_path):
    def echo(request):
        said = f"{request.path} {request.headers}".encode()
        return 400, {}, json.dumps({"text": said.decode()}).encode()

    receiver.answer = echo
    login = receiver.url.replace("//", "//user:HIDDEN-password@")
    with served(settings, tmp_path / "log") as (_, org):
        made = [
            org.webhook(f"{login}/hook?key=HIDDEN-query&HIDDEN-bare"),
            org.webhook(receiver.url, headers={"aUTHorization": "Custom HIDDEN-header"}),
            org.webhook(f"{receiver.url}/?k=HIDDEN%2Fq", format="splunk_hec", token="HIDDEN-token"),
            org.webhook(f"{receiver.url}/services/HIDDEN-path", format="slack"),
        ]
        secrets = [webhook.pop("secret") for webhook in made]
        org.publish()
        deliveries = [attempted(org, webhook) for webhook in made]
        shown = [made, deliveries, *map(org.items, ["/webhooks", "/ledger", "/events"])]
        shown += [org.get(f"/deliveries/{delivery['id']}") for delivery in deliveries]
        shown += [org.post(path(webhook, "/test")) for webhook in made]
        shown += [org.patch(path(webhook), {"format": "json"}) for webhook in made]
        shown.append(org.request("GET", "/metrics").body)
    assert all("HIDDEN" in f"{request.path}{request.headers}" for request in receiver.requests)
    log = (tmp_path / "log").read_text()
    assert log.count("delivery failed") == 4
    stored = b"".join(file.read_bytes() for file in settings.data_dir.iterdir())
    for hidden in ["HIDDEN", base64.b64encode(b"user:HIDDEN-password").decode(), *secrets]:
        assert hidden not in f"{shown}{log}"
        assert hidden.encode() not in stored


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://a.test/hook", "https://a.test/hook"),
        ("https://user:p@ss@a.test:8/?a=1&b=2=3", "https://user:***@a.test:8/?a=***&b=***"),
        ("https://key@a.test/?bare&YWJj==#part", "https://***@a.test/?***&***#***"),
    ],
)
def test_a_url_is_shown_without_its_credentials(url, shown):
    assert masked_url(url, secret_path=False) == shown


@pytest.mark.one_engine
def test_bad_settings_are_refused_with_the_field_named(vigil, receiver, authority):
    webhook = vigil.webhook(receiver.url)
    for fields, words in [
        ({"url": "example.test/hook"}, "url: write it like"),
        ({"url": "ftp://a.test"}, "url: write it like"),
        ({"url": "https://a.test:99999"}, "url: write it like"),
        ({"url": "https://a..test"}, "url: write it like"),
        ({"url": "https://a.test/a\r\nb"}, "url: it has a space"),
        ({"url": "https://u:***@a.test"}, "masked"),
        ({"events": []}, "`events`"),
        ({"events": ["gate.pass"]}, "`events[0]`"),
        ({"format": "xml"}, "`format`"),
        ({"token": " "}, "token: it is empty"),
        ({"token": "***"}, "masked"),
        ({"token": "a\r\nX-Other: b"}, "token: it has a line break"),
        ({"headers": {"X-Key": "***"}}, "masked"),
        ({"headers": {"X-Key": "a\nb"}}, "headers.X-Key"),
        ({"headers": {"X-Key:": "a"}}, "headers: a name"),
        ({"headers": {"a": "1", "A": "2"}}, "only in case"),
        *(
            ({"headers": {name: "a"}}, "sets")
            for name in ("x-vigil-SIGNATURE", "Content-Type", "content-length", "Host", "TE")
        ),
        ({"token": "a", "headers": {"authorization": "b"}}, "both set"),
        ({"token": "a", "url": "https://u:p@a.test"}, "both set"),
        ({"tls": {"verify": False}}, "unknown field"),
        ({"tls": {"ca": "/etc/ca.pem"}}, "tls.ca: give the text"),
        ({"tls": {"ca": pem(authority) + pem(authority)[:200]}}, "tls.ca: give the text"),
        ({"tls": {"ca": authority.private_key_pem.bytes().decode()}}, "private key"),
        ({"tls": {"server_name": "https://a.test"}}, "tls.server_name"),
        ({"max_concurrency": 0}, "`max_concurrency`"),
    ]:
        new = {"url": receiver.url, "events": ["ping"]} | fields
        for reply in (
            vigil.request("POST", "/webhooks", new),
            vigil.request("PATCH", path(webhook), fields),
        ):
            assert reply.status == 422, fields
            assert words in reply.message
    del webhook["secret"]
    assert vigil.items("/webhooks") == [webhook]


def test_waiting_deliveries_use_the_new_values(vigil, receiver):
    with Receiver() as wrong:
        wrong.answer = 404
        webhook = vigil.webhook(wrong.url, token="old")
        vigil.publish()
        delivery = attempted(vigil, webhook)
    changes = {"url": receiver.url, "format": "splunk_hec", "description": "SIEM"}
    assert vigil.patch(path(webhook), changes | {"token": "new"}).items() >= changes.items()
    vigil.advance("1m")
    [request] = receiver.wait_for(1)
    assert request.json["event"]["id"] == delivery["id"]
    assert request.headers["Authorization"] == "Splunk new"
    entry = json.loads(vigil.get("/ledger")["items"][0]["entry"])
    assert entry["changed"] == ["url", "format", "description", "token"]


def test_deliveries_claimed_ahead_use_the_new_values_too(vigil, receiver):
    with Receiver() as slow:
        slow.answer = lambda _: slow.closing.wait() and 200
        webhook = vigil.webhook(slow.url, max_concurrency=1)
        publish_many(vigil, 10)
        slow.wait_for(1)
        vigil.patch(path(webhook), {"url": receiver.url})
        slow.closing.set()
        settled(vigil, webhook)
    assert (len(slow.requests), len(receiver.requests)) == (1, 9)


@pytest.mark.one_engine
def test_a_new_origin_needs_the_token_and_headers_again(vigil):
    webhook = vigil.webhook("https://a.test/one", token="t0ken", headers={"X-Key": "k"})
    kept = vigil.patch(path(webhook), {"url": "https://A.test:443/two"})
    assert (kept["has_token"], kept["headers"]) == (True, {"X-Key": "***"})
    for url in ("https://b.test/two", "https://a.test:444/two", "http://a.test/two"):
        for given, missing in [({}, "token"), ({"token": "t"}, "headers")]:
            assert vigil.request("PATCH", path(webhook), {"url": url} | given).message.startswith(
                missing
            )
    moved = vigil.patch(path(webhook), {"url": "https://b.test", "token": None, "headers": None})
    assert (moved["has_token"], moved["headers"]) == (False, {})


def test_reactivating_revives_none_of_a_backlog_being_cancelled(vigil, receiver, monkeypatch):
    monkeypatch.setattr(cancel, "_CHUNK", 10)
    monkeypatch.setattr(cancel, "unfinished_cancellations", lambda tx: [])
    receiver.answer = 500
    webhook = vigil.webhook(receiver.url)
    publish_many(vigil, 45)
    eventually(lambda: all(delivery["attempts"] for delivery in vigil.deliveries(webhook)))
    assert vigil.patch(path(webhook), {"active": False})["pending"] == 35
    back = vigil.patch(path(webhook), {"active": True})
    assert (back["active"], back["pending"], back["failing_since"]) == (True, 0, None)
    assert len(vigil.deliveries(webhook, "status=cancelled")) == 45


def test_the_limit_on_active_webhooks_covers_reactivation(vigil, receiver, monkeypatch):
    monkeypatch.setattr(registry, "MAX_ACTIVE", 1)
    first = vigil.delete(path(vigil.webhook(receiver.url)))
    vigil.webhook(receiver.url)
    new = {"url": receiver.url, "events": ["ping"]}
    assert vigil.request("POST", "/webhooks", new).status == 409
    assert vigil.request("PATCH", path(first), {"active": True}).status == 409


def test_a_leaked_secret_is_replaced_at_once(vigil, receiver):
    webhook = vigil.webhook(receiver.url)
    new = vigil.post(path(webhook, "/rotate"))["secret"]
    assert signers(vigil, webhook, receiver, [webhook["secret"], new]) == [new]
    assert vigil.get(path(webhook))["secret_hint"] == new[-8:]


def test_during_a_grace_period_the_old_secret_signs_last(vigil, receiver):
    webhook = vigil.webhook(receiver.url)
    rotate = path(webhook, "/rotate")
    assert vigil.request("POST", rotate, {"grace": "12h1s"}).status == 422
    old, new = webhook["secret"], vigil.post(rotate, {"grace": "12h"})["secret"]
    assert signers(vigil, webhook, receiver, [old, new]) == [new, old]
    assert vigil.request("POST", rotate, {"grace": "1h"}).status == 409
    vigil.advance("12h")
    assert signers(vigil, webhook, receiver, [old, new]) == [new]
    third, fourth = (vigil.post(rotate, body)["secret"] for body in ({"grace": "1h"}, {}))
    assert signers(vigil, webhook, receiver, [old, new, third, fourth]) == [fourth]

import html
import re

import pytest

from tests.server.console.visitor import Visitor, words
from tests.support.waiting import eventually
from vigil import verify

one_engine = pytest.mark.one_engine


def secret_in(reply):
    return re.search(r'id="secret">([^<]+)', reply.body.decode())[1]


def filled_in(visitor, path):
    """The edit form's text fields, as a browser would send them untouched."""
    page = visitor.get(path).body.decode()
    inputs = re.findall(r'<input id="\w+" name="(\w+)" value="([^"]*)"', page)
    areas = re.findall(r'<textarea id="\w+" name="(\w+)"[^>]*>([^<]*)', page)
    events = re.findall(r'name="events" value="([\w.]+)" checked', page)
    return {name: html.unescape(value) for name, value in inputs + areas} | {"events": events}


def test_the_form_takes_every_setting_as_people_type_it(vigil, admin, receiver):
    admin.submit(
        "/console/webhooks/new",
        url=f" {receiver.url}/hook ",
        events=["gate.hold", "gate.alert"],
        format="splunk_hec",
        token="a-token",
        headers="X-Team: security\r\n\r\nX-Time:12:30\r\n",
        agents="billing-*\r\n support \r\n",
        max_concurrency="3",
    )
    [webhook] = vigil.items("/webhooks")
    assert (webhook["agents"], webhook["max_concurrency"]) == (["billing-*", "support"], 3)
    admin.submit(f"/console/webhooks/{webhook['id']}/test")
    headers = receiver.requests[0].headers
    assert (headers["Authorization"], headers["X-Time"]) == ("Splunk a-token", "12:30")


@one_engine
@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"url": "example.com"}, "url: write it like"),
        ({"events": []}, "at least one event"),
        ({"headers": "no colon"}, "like X-Team: security"),
        ({"max_concurrency": "many"}, "max_concurrency"),
    ],
)
def test_a_mistake_is_named_and_what_was_typed_stays(vigil, admin, receiver, mistake, cause):
    fields = {"url": receiver.url, "events": ["gate.hold"], "description": "Typed with care"}
    reply = admin.submit("/console/webhooks/new", **fields | mistake)
    assert reply.status == 422
    assert cause in words(reply) and "Typed with care" in words(reply)
    assert vigil.items("/webhooks") == []


def test_editing_keeps_credentials_that_it_never_shows(vigil, admin, receiver):
    settings = {"token": "hush-1", "headers": {"X-Key": "hush-2"}, "description": "a\u200db\nc"}
    webhook = vigil.webhook(f"{receiver.url}/in?key=hush-3", agents=["a*", "b*"], **settings)
    path, before = f"/console/webhooks/{webhook['id']}", vigil.items("/webhooks")
    for address in ["/console/webhooks", path, f"{path}/edit"]:
        assert b"hush" not in admin.get(address).body

    assert "Saved" in words(admin.submit(f"{path}/edit", **filled_in(admin, f"{path}/edit")))
    assert vigil.items("/webhooks") == before
    admin.submit(f"{path}/edit", **filled_in(admin, f"{path}/edit"), remove="token")
    admin.submit(f"{path}/test")
    [request] = receiver.requests
    assert (request.path, request.headers["X-Key"]) == ("/in?key=hush-3", "hush-2")
    assert "Authorization" not in request.headers


def test_a_rotated_secret_is_shown_once_and_only_to_its_session(vigil, admin, receiver):
    path = f"/console/webhooks/{vigil.webhook(receiver.url)['id']}"
    admin.post(f"{path}/rotate", csrf=admin.csrf, grace="1h")
    other = Visitor(vigil.url).sign_in(vigil.key)
    other.cookies["vigil_notice"] = admin.cookies["vigil_notice"]
    assert "whsec_" not in other.read(path)

    secret = secret_in(admin.get(path))
    assert secret not in admin.read(path) and "previous one signs too" in admin.read(path)
    admin.submit(f"{path}/test")
    [request] = receiver.requests
    assert verify(secret, request.headers["X-Vigil-Signature"], request.body)


def test_a_failure_is_explained_and_can_be_retried(vigil, admin, visitor_with, receiver):
    receiver.answer = (500, {}, b"the index is full")
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    [delivery] = eventually(lambda: [d for d in vigil.deliveries(webhook) if d["attempts"]])
    path, overview = f"/console/deliveries/{delivery['id']}", f"/console/webhooks/{webhook['id']}"
    assert "Every attempt has failed" in admin.read(overview)
    assert "0 delivered, 1 failed" in admin.read(overview)
    assert "No delivery matches" in admin.read(f"{overview}?status=dead")
    assert "The test failed: HTTP 500" in words(admin.submit(f"{overview}/test"))
    assert "the index is full" in admin.read(path)
    assert "the index is full" not in visitor_with("review").read(path)

    receiver.answer = 200
    admin.submit(f"{path}/retry")
    eventually(lambda: "HTTP 200" in admin.read(path))


def test_a_webhook_is_deactivated_and_activated(vigil, admin, receiver):
    path = f"/webhooks/{vigil.webhook(receiver.url)['id']}"
    admin.submit(f"/console{path}/deactivate")
    assert vigil.get(path)["active"] is False
    assert admin.submit(f"/console{path}/test").status == 409
    admin.submit(f"/console{path}/activate")
    assert vigil.get(path)["active"] is True

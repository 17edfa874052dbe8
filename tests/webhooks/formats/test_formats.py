import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.server import GATE_EVENTS, REVIEW_EVENTS
from tests.webhooks.parts import attempted, path, ping, seconds
from vigil import verify
from vigil.events.shapes import Event
from vigil.webhooks.formats import FORMATS
from vigil.webhooks.subscriptions.settings import WebhookSettings
from vigil.webhooks.subscriptions.webhook import Webhook

pytestmark = pytest.mark.one_engine

MARKUP = "<!channel> <https://evil.test|click> *bold* & :fire: \u202eevil"
PAYMENT = {"tool": "send_money", "args": {"to": "an-argument"}}
TEXTS = st.builds(lambda text, times: text * times, st.text("<&>*🦊é\n\0 a"), st.integers(1, 400))


def rendered(format, name, /, **data):
    webhook = Webhook(1, 1, "acme", 1, WebhookSettings("https://a.test", [name], format, "whsec_x"))
    event = Event(1, name, 0, json.dumps(data).encode())
    return json.loads(webhook.render("an-id", event, "https://vigil.test"))


def text_objects(message):
    return [
        part for block in message["blocks"] for part in block.get("elements") or [block["text"]]
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_every_event_is_sent_signed_in_every_format(vigil, receiver, format):
    events = [*GATE_EVENTS, *REVIEW_EVENTS, "ledger.checkpoint"]
    webhook = vigil.webhook(receiver.url, events, format=format)
    vigil.post(path(webhook, "/test"))
    for event in GATE_EVENTS + REVIEW_EVENTS:
        vigil.post("/events", f'{{"event":"{event}","data":{{"agent_id":"a","bii":1e999}}}}')
    requests = receiver.wait_for(8)
    assert {request.headers["X-VIGIL-Event"] for request in requests} == {"ping", *events}
    for request in requests:
        assert request.json
        assert verify(webhook["secret"], request.headers["X-VIGIL-Signature"], request.body)


def test_splunk_gets_the_envelope_the_events_time_and_its_token(vigil, receiver):
    vigil.publish()
    vigil.advance("1h")
    webhook = vigil.webhook(receiver.url, format="splunk_hec", token="Splunk 1234-abcd\r\n")
    vigil.post(path(webhook, "/replay"), {"since": "2h"})
    envelope = vigil.get(f"/deliveries/{attempted(vigil, webhook)['id']}")["envelope"]
    [request] = receiver.requests
    time = seconds(envelope["created_at"])
    assert request.json == {"event": envelope, "sourcetype": "vigil", "time": time}
    assert request.headers["Authorization"] == "Splunk 1234-abcd"


def test_the_datadog_request_matches_the_official_clients(vigil, receiver):
    datadog = pytest.importorskip("datadog_api_client")
    from datadog_api_client.v2.api.logs_api import LogsApi
    from datadog_api_client.v2.model.http_log import HTTPLog
    from datadog_api_client.v2.model.http_log_item import HTTPLogItem

    receiver.answer = (202, {"Content-Type": "application/json"}, b"{}")
    webhook = vigil.webhook(f"{receiver.url}/api/v2/logs", format="datadog", token="dd-key")
    vigil.publish("gate.hold", reason="Too much.")
    delivery = vigil.get(f"/deliveries/{attempted(vigil, webhook)['id']}")
    item = HTTPLogItem(
        ddsource="vigil",
        ddtags="event:gate.hold,org:acme",
        message="Held for review: assistant – Too much.",  # noqa: RUF001
        vigil=delivery["envelope"],
    )
    settings = datadog.Configuration(host=receiver.url, api_key={"apiKeyAuth": "dd-key"})
    with datadog.ApiClient(settings) as client:
        LogsApi(client).submit_log(HTTPLog([item]))
    ours, theirs = receiver.requests
    assert delivery["status"] == "delivered"
    assert (ours.path, ours.json) == (theirs.path, theirs.json)
    for name in ("DD-API-KEY", "Content-Type", "Authorization"):
        assert ours.headers[name] == theirs.headers[name]


def test_slack_shows_a_hold_at_a_glance_and_links_to_its_review(start_vigil, receiver):
    vigil = start_vigil(public_url="https://vigil.test")
    vigil.webhook(receiver.url, format="slack")
    held = vigil.agent().post("/actions", PAYMENT)
    [request] = receiver.wait_for(1)
    texts = [part["text"] for part in text_objects(request.json)]
    assert texts[:2] == ["Held for review: assistant", held["reason"]]
    assert texts[-1] == f"*<https://vigil.test/console/actions/{held['action_id']}|Review>*"
    assert b"an-argument" not in request.body


def test_users_text_stays_text_in_slack():
    fields = dict.fromkeys(["agent_id", "action_id", "reason", "reviewer", "source"], MARKUP)
    message = rendered("slack", "review.rejected", **fields)
    *others, link = text_objects(message)
    assert link["text"] == "*<https://vigil.test/console|Open in VIGIL>*"
    assert {(part["type"], part["emoji"]) for part in others} == {("plain_text", False)}
    assert others[1]["text"].startswith("&lt;!channel&gt; &lt;https://evil.test|click&gt;")
    assert others[1]["text"].endswith("⟨U+202E⟩evil")
    assert "<" not in message["text"]


@given(st.sampled_from(GATE_EVENTS + REVIEW_EVENTS), TEXTS, TEXTS)
def test_slacks_sdk_accepts_the_blocks_whatever_the_text(name, short, long):
    blocks = pytest.importorskip("slack_sdk.models.blocks")
    message = rendered("slack", name, agent_id=short, reviewer=short, reason=long, action_id=1)
    for block in message["blocks"]:
        assert blocks.Block.parse(block).to_dict() == block  # which validates it
    for part in text_objects(message)[:-1]:
        assert part["text"].strip()
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", part["text"])


@given(TEXTS)
def test_pagerdutys_limits_hold_whatever_the_text(text):
    body = rendered(
        "pagerduty", "gate.hold", agent_id=text, action_id=text, reason=text, source="k"
    )
    assert 0 < len(body["payload"]["summary"].encode()) <= 1024
    assert body["payload"]["source"]
    assert len(body["dedup_key"]) <= 255


@pytest.mark.parametrize("outcome", ["released", "rejected"])
def test_a_outcome_resolves_its_holds_incident_and_no_other(vigil, receiver, outcome):
    vigil.webhook(receiver.url, format="pagerduty", token="routing-key")
    agent = vigil.agent()
    action_id = agent.post("/actions", PAYMENT)["action_id"]
    review = f"/actions/{action_id}/review"
    steps = [
        lambda: vigil.post(review, {"outcome": "escalated"}),
        lambda: vigil.new_key("review").post(review, {"outcome": outcome}),
        lambda: agent.post("/actions", PAYMENT | {"tool": "other"}),
        lambda: vigil.publish("gate.hold", action_id=action_id),
        lambda: vigil.publish(f"review.{outcome}", action_id=action_id),
    ]
    for count, step in enumerate(steps, 1):
        receiver.wait_for(count)
        step()
    bodies = [request.json for request in receiver.wait_for(6)]
    keys = [body["dedup_key"] for body in bodies]
    assert [(body["event_action"], keys.index(body["dedup_key"])) for body in bodies] == [
        *[("trigger", 0), ("trigger", 0), ("resolve", 0)],
        *[("trigger", 3), ("trigger", 4), ("resolve", 4)],
    ]
    hold = bodies[0]
    assert (hold["routing_key"], hold["payload"]["severity"]) == ("routing-key", "warning")
    assert hold["links"][0]["href"] == f"{vigil.url}/console/actions/{action_id}"
    assert bodies[4]["links"][0]["href"] == f"{vigil.url}/console"
    assert receiver.requests[0].headers["Authorization"] is None


def test_a_denial_is_not_called_allowed_and_a_checkpoint_pages_nobody():
    denial = rendered("pagerduty", "gate.alert", agent_id="a", gate_status="deny")["payload"]
    assert (denial["summary"], denial["severity"]) == ("Denied: a", "error")
    assert (
        rendered("pagerduty", "ledger.checkpoint", checkpoint="a\n1")["event_action"] == "resolve"
    )


@pytest.mark.parametrize(
    ("format", "reply", "error"),
    [
        ("splunk_hec", b'{"text":"Incorrect index","code":7}', ": Incorrect index"),
        ("splunk_hec", b'{"text":"No s3cret-token\\n\\u001b"}', ": No ***⟨U+000A⟩⟨U+001B⟩"),
        ("splunk_hec", b"<html>an inner page</html>", ""),
        ("splunk_hec", b'{"text":' + b"[" * 9000, ""),
        ("datadog", b'{"errors":[{"status":"400","detail":"Malformed"}]}', ": Malformed"),
        ("pagerduty", b'{"message":"Invalid","errors":["Bad key"]}', ": Bad key"),
        ("slack", b"channel_is_archived", ": channel_is_archived"),
        ("json", b'{"text":"for admins only"}', ""),
    ],
    ids=range(8),
)
def test_only_a_vendors_short_reason_reaches_the_error(vigil, receiver, format, reply, error):
    receiver.answer = (400, {}, reply)
    result = ping(vigil, receiver.url, format=format, token="s3cret-token")
    assert result["error"] == f"HTTP 400{error}"


@pytest.mark.parametrize(
    ("format", "reply", "error"),
    [
        ("slack", b'{"ok":false,"error":"channel_not_found"}', "HTTP 200: channel_not_found; "),
        ("slack", b'{"ok": false}', "HTTP 200: Slack did not post it"),
        ("slack", b'{"ok": true}', None),
        ("slack", b"ok", None),
        ("json", b'{"ok": false}', None),
    ],
)
def test_slacks_refusal_inside_a_200_is_a_failure(vigil, receiver, format, reply, error):
    receiver.answer = (200, {}, reply)
    webhook = vigil.webhook(receiver.url, format=format, token="xoxb-token")
    vigil.publish()
    delivery = attempted(vigil, webhook)
    assert delivery["status"] == ("pending" if error else "delivered")
    assert (delivery["last_error"] or "").startswith(error or "")


def test_splunks_indexer_acknowledgement_is_noticed(vigil, receiver, caplog):
    advice = "turn off indexer acknowledgement"
    receiver.answer = (400, {}, b'{"text":"Data channel is missing","code":10}')
    assert advice in ping(vigil, receiver.url, format="splunk_hec")["error"]
    receiver.answer = (200, {}, b'{"text":"Success","code":0,"ackId":7}')
    webhook = vigil.webhook(receiver.url, format="splunk_hec")
    for _ in range(2):
        vigil.publish()
        assert attempted(vigil, webhook)["status"] == "delivered"
    assert caplog.text.count(advice) == 1


@pytest.mark.parametrize(
    ("digest", "mode", "line", "severity"),
    [
        ("new", "enforce", "Pushed by <@all>. It is enforced.", "info"),
        ("new", "shadow", "It is in shadow", "info"),
        (None, None, "Policy deleted: team", "warning"),
    ],
)
def test_a_change_of_policy_is_put_into_words(digest, mode, line, severity):
    data = {"policy_digest": digest, "previous_digest": "old", "mode": mode, "by": "<@all>"}
    slack, pagerduty = (
        rendered(format, "policy.changed", **data, name="team") for format in ("slack", "pagerduty")
    )

    assert line in pagerduty["payload"]["summary"]
    assert pagerduty["payload"]["severity"] == severity
    assert pagerduty["client_url"].endswith(f"/console/policy?name=team&digest={digest or 'old'}")
    assert "Was old" in json.dumps(slack) and "<@all>" not in json.dumps(slack)

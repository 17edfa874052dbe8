import ssl
from pathlib import Path

import pytest
import trustme

from tests.support.receiver import Receiver
from tests.support.server import GATE_EVENTS, REVIEW_EVENTS
from tests.support.waiting import eventually
from vigil import verify

pytestmark = pytest.mark.one_engine


def signed_by(secret, request):
    return verify(secret, request.headers["X-VIGIL-Signature"], request.body)


def test_a_new_webhook_gets_the_gates_events_and_a_signed_ping(cli, receiver):
    webhook = cli.json("webhooks", "create", receiver.url)
    assert webhook["events"] == GATE_EVENTS + REVIEW_EVENTS
    assert "answered 200" in cli("webhooks", "test", webhook["id"]).stdout
    assert signed_by(webhook["secret"], receiver.requests[0])
    assert webhook["secret"] not in cli("webhooks", "show", webhook["id"]).stdout


def test_create_prints_the_secret_alone(cli, receiver):
    created = cli("webhooks", "create", receiver.url)
    cli(*created.stderr.partition("Next: vigil ")[2].split())
    assert signed_by(created.stdout.strip(), receiver.requests[0])


def test_a_failed_ping_exits_with_1(cli, vigil, receiver):
    receiver.answer = 500
    assert "500" in cli("webhooks", "test", vigil.webhook(receiver.url)["id"], code=1).stdout


@pytest.mark.parametrize("token", ["t0ken", "env:TOKEN", "file:token", "file:-"])
def test_secrets_can_stay_off_the_command_line(cli, receiver, token):
    Path("token").write_bytes(b"\xef\xbb\xbft0ken\r\n")
    options = ["--token", token, "--header", "X-Key: env:TOKEN"]
    webhook = cli.json(
        "webhooks", "create", "env:URL", *options, input="t0ken\n", URL=receiver.url, TOKEN="t0ken"
    )
    cli("webhooks", "test", webhook["id"])
    headers = receiver.requests[0].headers
    assert (headers["Authorization"], headers["X-Key"]) == ("Bearer t0ken", "t0ken")


def test_an_unset_variable_is_not_taken_for_no_token(cli, vigil, receiver):
    result = cli("webhooks", "create", receiver.url, "--token", "env:ABSENT", code=3)
    assert "env:ABSENT is empty" in result.stderr
    assert vigil.items("/webhooks") == []


def test_changing_the_server_name_keeps_the_ca(cli):
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("splunk.example").configure_cert(context)
    ca.cert_pem.write_to_path("ca.pem")
    with Receiver(context) as receiver:
        webhook_id = cli.json("webhooks", "create", receiver.url, "--ca", "ca.pem")["id"]
        cli("webhooks", "test", webhook_id, code=1)
        cli("webhooks", "update", webhook_id, "--server-name", "splunk.example")
        cli("webhooks", "test", webhook_id)


def test_update_changes_only_what_it_is_given(cli, vigil, receiver):
    before = vigil.webhook(receiver.url, description="SIEM", agents=["a*"], token="t")
    after = cli.json("webhooks", "update", before["id"], "--event", "ping", "--clear", "agents")
    del before["secret"]
    assert after == before | {"events": ["ping"], "agents": None}
    cli("webhooks", "update", before["id"], code=2)


def test_rotate_prints_the_new_secret_alone(cli, vigil, receiver):
    webhook = vigil.webhook(receiver.url)
    secret = cli("webhooks", "rotate", webhook["id"], "--grace", "1h").stdout.strip()
    cli("webhooks", "test", webhook["id"])
    assert signed_by(secret, receiver.requests[0])
    assert signed_by(webhook["secret"], receiver.requests[0])
    cli("webhooks", "rotate", webhook["id"], "--grace", "1h", code=6)


@pytest.mark.parametrize("as_time", [False, True])
def test_replay_sends_what_was_missed_since_a_duration_or_a_time(cli, vigil, receiver, as_time):
    webhook = vigil.webhook(receiver.url)
    cli("webhooks", "deactivate", webhook["id"])
    assert "inactive" in cli("webhooks", "list").stdout
    vigil.publish(reason="too old")
    vigil.advance("3d")
    vigil.publish(reason="missed")
    cli("webhooks", "activate", webhook["id"])
    since = vigil.items("/events")[0]["created_at"] if as_time else "2d"
    cli("webhooks", "replay", webhook["id"], "--since", since)
    assert receiver.wait_for(1)[0].json["data"]["reason"] == "missed"
    assert len(vigil.deliveries(webhook)) == 1


def test_a_failed_delivery_is_explained_and_retried(cli, vigil, receiver):
    receiver.answer = (503, {}, b"down\x1b[2J")
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    eventually(lambda: vigil.deliveries(webhook)[0]["attempts"])
    _, row = cli("deliveries", "list", webhook["id"], "--status", "pending").stdout.splitlines()
    delivery_id = row.split()[0]
    assert "503" in row
    assert "down⟨U+001B⟩[2J" in cli("deliveries", "show", delivery_id).stdout

    receiver.answer = 200
    cli("deliveries", "retry", delivery_id)
    eventually(lambda: cli.json("deliveries", "show", delivery_id)["status"] == "delivered")
    rows = [row.split() for row in cli("webhooks", "stats", webhook["id"]).stdout.splitlines()[1:]]
    assert [sum(int(row[column]) for row in rows) for column in (1, 2)] == [1, 1]


def test_what_does_not_exist_exits_with_5(cli):
    cli("webhooks", "show", 99, code=5)
    cli("deliveries", "show", "99", code=5)


def test_a_binary_certificate_is_named_with_its_cure(cli, receiver):
    Path("ca.cer").write_bytes(ssl.PEM_cert_to_DER_cert(trustme.CA().cert_pem.bytes().decode()))
    refused = cli("webhooks", "create", receiver.url, "--ca", "ca.cer", code=3)
    assert "openssl x509 -inform der" in refused.stderr

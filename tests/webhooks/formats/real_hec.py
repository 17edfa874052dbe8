"""Against Tenzir's HTTP Event Collector. It is large, so pytest collects this only when named.

Tenzir opens ports of its own, so this runs in a network namespace; docs/integrations.md says how.
"""

import json
import os
import signal
import socket
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.support.server import GATE_EVENTS, REVIEW_EVENTS
from tests.support.waiting import eventually
from tests.webhooks.parts import path, pem, ping, seconds, settled

pytestmark = pytest.mark.one_engine

TOKEN = "0f6b1c52-7a1e-4c0b-9d55-3e8a2b7c4d10"
URL = "https://127.0.0.1:8088/services/collector/event"
STOCK_NAME = "SplunkServerDefaultCert"


def stock_certificate(authority):
    """Like a stock Splunk's: a common name, and no alternative names."""
    leaf = authority.issue_cert("unused.test", common_name=STOCK_NAME)
    model = x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())
    dates = model.not_valid_before_utc, model.not_valid_after_utc
    draft = x509.CertificateBuilder(model.issuer, model.subject, model.public_key(), 1, *dates)
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    certificate = draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return certificate, leaf.private_key_pem.bytes()


@pytest.fixture
def collected(authority, tmp_path):
    """Starts the collector. Calling it gives what has come out so far."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run it in a network namespace"
    for name, data in zip(["cert.pem", "key.pem"], stock_certificate(authority), strict=True):
        (tmp_path / name).write_bytes(data)
    tls = '{certfile: "cert.pem", keyfile: "key.pem"}'
    pipeline = f'accept_splunk "127.0.0.1:8088", hec_token="{TOKEN}", tls={tls} | write_ndjson'
    output = tmp_path / "events.ndjson"
    with output.open("wb") as file:
        process = subprocess.Popen(
            [os.environ.get("TENZIR", "tenzir"), pipeline],
            cwd=tmp_path,
            env=os.environ | {"HOME": str(tmp_path)},
            stdout=file,
            start_new_session=True,
        )

    def listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 8088)) == 0

    try:
        eventually(listening)
        yield lambda: [json.loads(line) for line in output.read_bytes().split(b"\n")[:-1]]
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_a_real_collector_takes_every_event_over_tls_with_a_token(vigil, collected, authority):
    tls = {"ca": pem(authority), "server_name": STOCK_NAME}
    splunk = {"format": "splunk_hec", "token": TOKEN, "tls": tls}
    assert "`tls.ca`" in ping(vigil, URL, **splunk | {"tls": {"server_name": STOCK_NAME}})["error"]
    unnamed = ping(vigil, URL, **splunk | {"tls": {"ca": pem(authority)}})
    assert "`tls.server_name`" in unnamed["error"]
    refused = ping(vigil, URL, **splunk | {"token": "another"})
    assert refused["error"].startswith("HTTP 403: Invalid token; check `token`")
    assert ping(vigil, URL, **splunk | {"token": None})["status_code"] == 401

    webhook = vigil.webhook(URL, **splunk)
    assert vigil.post(path(webhook, "/test"))["delivered"]
    for event in (GATE_EVENTS + REVIEW_EVENTS) * 20:
        vigil.publish(event, action_id=42, bii=0.71, reason='₹ 🦊 "quoted"\nsecond line')
    assert settled(vigil, webhook)["dead"] == 0
    eventually(lambda: len(collected()) >= 121)

    sent = [
        vigil.get(f"/deliveries/{each['id']}")["envelope"] for each in vigil.deliveries(webhook)
    ]
    taken = {record["event"]["id"]: record for record in collected()}
    assert len(collected()) == len(taken) == len(sent) == 121
    for envelope in sent:
        record = taken[envelope["id"]]
        assert record["sourcetype"] == "vigil"
        assert seconds(record["time"]) == pytest.approx(seconds(envelope["created_at"]), abs=0.001)
        assert (record["event"]["event"], record["event"]["org"]) == (envelope["event"], "acme")
        assert record["event"]["data"].items() >= envelope["data"].items()

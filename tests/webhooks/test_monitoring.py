import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.metrics import scrape
from tests.support.process import served
from tests.support.receiver import Receiver
from tests.support.waiting import eventually
from tests.webhooks.parts import attempted, publish_many, settled

RULES = Path(__file__).parents[2] / "examples/prometheus"


def test_metrics_show_events_attempts_backlog_holds_and_decisions(vigil, receiver):
    with Receiver() as broken:
        broken.answer = 500
        webhooks = vigil.webhook(receiver.url), vigil.webhook(broken.url, ["gate.alert"])
        publish_many(vigil, 2)
        vigil.agent().post("/actions", {"tool": "send_money", "args": {}})
        settled(vigil, webhooks[0])
        eventually(lambda: all(each["attempts"] for each in vigil.deliveries(webhooks[1])))
    good, bad = ({"org": "acme", "webhook_id": str(webhook["id"])} for webhook in webhooks)
    vigil.advance("30s")
    total = scrape(vigil.new_key("read"))
    assert total("vigil_events_total", org="acme") == 3
    assert total("vigil_delivery_attempts_total", result="delivered", **good) == 3
    assert total("vigil_delivery_attempts_total", result="http_5xx", **bad) == 2
    assert total("vigil_delivery_duration_seconds_bucket", le="+Inf", **good) == 3
    assert total("vigil_delivery_duration_seconds_count", **bad) == 2
    assert total("vigil_delivery_duration_seconds_sum", **good) > 0
    assert total("vigil_deliveries_pending", **bad) == 2
    assert total("vigil_deliveries_dead", **bad) == total("vigil_deliveries_pending", **good) == 0
    for age in ("vigil_oldest_pending_delivery_age_seconds", "vigil_webhook_failing_seconds"):
        assert total(age, **good) == 0
        assert 30 <= total(age, **bad) < 60
    assert total("vigil_open_holds") == total("vigil_decision_duration_seconds_count") == 1

    others = scrape(vigil.new_org("other"))
    assert others("vigil_events_total") == others("vigil_decision_duration_seconds_count") == 0
    assert others("vigil_deliveries_pending") is others("vigil_delivery_attempts_total") is None
    assert vigil.agent().request("GET", "/metrics").status == 403


def test_a_server_that_nobody_scrapes_does_not_load_the_prometheus_client():
    script = (
        "import sys, vigil.server.server, vigil.server.routes as r; r.api_routes(); "
        "print('vigil.server.routes.metrics' in sys.modules, 'prometheus_client' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"True", b"False"]


@pytest.mark.one_engine
def test_an_outage_is_one_line_in_the_log_and_so_is_its_end(vigil, receiver, caplog):
    caplog.set_level(logging.INFO, "vigil.webhooks")
    receiver.answer = 500
    webhook = vigil.webhook(receiver.url)
    publish_many(vigil, 100)
    eventually(lambda: all(each["attempts"] for each in vigil.deliveries(webhook)))
    receiver.answer = 200
    vigil.advance("1m")
    settled(vigil, webhook)
    lines = [
        (r.message, r.fields["failures"]) for r in caplog.records if r.name == "vigil.webhooks"
    ]
    assert lines == [("delivery failed", 1), ("webhook recovered", 99)]


@pytest.mark.one_engine
def test_each_log_line_is_key_value_pairs(settings, receiver, tmp_path):
    receiver.answer = (400, {}, rb'{"text":"a \"quote\"\nlevel=error"}')
    with served(settings, tmp_path / "log") as (_, org):
        webhook = org.webhook(f"{receiver.url}/private", format="splunk_hec")
        org.publish()
        attempted(org, webhook)
    lines = (tmp_path / "log").read_text().splitlines()
    assert all(re.fullmatch(r'(\w+=([^ "]+|"([^"\\]|\\.)*")( |$))+', line) for line in lines)
    assert f"webhook_id={webhook['id']} receiver=http://127.0.0.1 " in lines[-1]


@pytest.mark.one_engine
def test_the_example_alerts_use_metrics_that_exist(start_vigil, receiver):
    vigil = start_vigil(key_storage=1024)
    vigil.webhook(receiver.url)
    for _ in range(2):
        vigil.request("POST", "/events", b" " * 4096)
    total = scrape(vigil)
    used = re.findall(r"\bvigil_\w+", (RULES / "alerts.yml").read_text())
    assert used
    assert [name for name in used if total(name) is None] == []


@pytest.mark.one_engine
@pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus's promtool is not installed")
def test_prometheus_accepts_the_metrics_and_its_alerts_fire(vigil, receiver):
    vigil.webhook(receiver.url)
    page = vigil.request("GET", "/metrics").body
    subprocess.run(["promtool", "check", "metrics"], input=page, check=True)
    subprocess.run(["promtool", "test", "rules", RULES / "alerts.test.yml"], check=True)

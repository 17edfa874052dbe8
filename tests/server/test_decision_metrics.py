import shutil
import subprocess

import pytest

from tests.support.metrics import scrape
from vigil.server import rule_counts

pytestmark = pytest.mark.one_engine


def decide_by(org, agent, rule, then="deny"):
    org.put("/policy", {"default": "pass", "rules": [{"id": rule, "when": "true", "then": then}]})
    agent.post("/actions", {"tool": "pay", "args": {}})


def test_each_action_is_counted_once_and_only_for_its_org(vigil):
    agent, other = vigil.agent(), vigil.new_org("other")
    vigil.put("/policy", {"default": "pass"})
    for _ in range(2):
        agent.post("/actions", {"tool": "read", "args": {}}, {"Idempotency-Key": "same"})
    for _ in range(2):  # The second call joins the first one's hold.
        decide_by(vigil, agent, "large payment", "hold")
    decide_by(other, other.agent(), "theirs")

    total = scrape(vigil)
    assert total("vigil_decisions_total") == 2
    assert total("vigil_decisions_total", gate_status="pass", rule="") == 1
    assert total("vigil_decisions_total", gate_status="hold", rule="large payment") == 1
    assert total("vigil_decisions_total", gate_status="deny") == 0


def test_ever_new_rules_take_the_place_of_idle_ones(vigil, monkeypatch):
    monkeypatch.setattr(rule_counts, "MOST_SERIES", 2)
    agent = vigil.agent()

    def counts():
        total, rules = scrape(vigil), ["a", "b", "c", "d", "(other)"]
        return [total("vigil_decisions_total", rule=rule) for rule in rules]

    for rule in "abcd":
        decide_by(vigil, agent, rule)
    assert counts() == [1, 1, None, None, 2]
    vigil.advance("61m")
    for rule in "adc":
        decide_by(vigil, agent, rule)
    assert counts() == [2, None, None, 1, 3]


@pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus's promtool is not installed")
def test_prometheus_accepts_any_rules_id(vigil):
    decide_by(vigil, vigil.agent(), "größe: a/b.c-d")
    page = vigil.request("GET", "/metrics").body

    subprocess.run(["promtool", "check", "metrics"], input=page, check=True)
    assert scrape(vigil)("vigil_decisions_total", rule="größe: a/b.c-d") == 1
    quoted = {"rules": [{"id": 'a"b', "when": "true", "then": "deny"}]}
    assert vigil.request("PUT", "/policy", quoted).status == 422  # So no label needs escaping.

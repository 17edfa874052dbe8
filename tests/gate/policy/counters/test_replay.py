"""`vigil policy test` works counters out again, in order of time."""

import json

import pytest

from tests.support.api import Api
from tests.support.commands import run

pytestmark = pytest.mark.one_engine

BUDGET = """
default: pass
counters:
  spent: {when: 'tool == "pay"', add: args.amount, per: agent, over: 1h}
rules:
  - {id: budget, when: 'tool == "pay" && counters.spent + args.amount > 5', then: hold}
"""


def tried(env, policy, *options):
    result = run(env, "policy", "test", "-", "--json", *options, input=policy)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def changes(report):
    return [(one["first"], one["was"], one["now"], one["calls"]) for one in report["changes"]]


def lines(file, *entries):
    file.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return file


def pay(amount, time=None, was="pass", **more):
    when = {"now": f"2031-05-06T{time}:00Z"} if time else {}
    return {"tool": "pay", "args": {"amount": amount}, "gate_status": was, **when, **more}


def test_a_file_of_calls_is_counted_in_its_order(tmp_path):
    calls = lines(tmp_path / "calls", *[pay(0.1)] * 52)
    assert changes(tried({}, BUDGET, "--calls", calls)) == [("line 51", "pass", "hold", 2)]


def test_calls_are_counted_at_their_own_times(tmp_path):
    calls = lines(tmp_path / "calls", pay(4, "11:30"), pay(4, "10:10"), pay(4, "10:00"))
    assert changes(tried({}, BUDGET, "--calls", calls)) == [("line 2", "pass", "hold", 1)]
    lines(calls, pay(4, "25:00"))
    refusal = run({}, "policy", "test", "-", "--calls", calls, input=BUDGET).stderr
    assert "line 1: now must be a time" in refusal


def test_a_released_hold_counts_from_when_it_ran(tmp_path):
    released = pay(6, "10:00", "hold", used_at="2031-05-06T10:30:00Z")
    later = [pay(1, "10:15"), pay(1, "11:20", "hold"), pay(1, "11:40")]
    assert tried({}, BUDGET, "--calls", lines(tmp_path / "calls", released, *later))["changed"] == 0


def test_each_run_is_a_conversation(tmp_path):
    calls = lines(tmp_path / "calls", {"calls": [pay(4)]}, {"calls": [pay(4), pay(4)]})
    report = tried({}, BUDGET.replace("per: agent", "per: conversation"), "--calls", calls)
    assert changes(report) == [("line 2", "pass", "hold", 1)]


def test_transcripts_are_counted_by_their_times_and_not_by_their_names(tmp_path):
    for name, time in [("a", "10:30"), ("b", "10:00"), ("c", "12:00")]:
        block = {"type": "tool_use", "id": name, "name": "pay", "input": {"amount": 4}}
        entry = {"type": "assistant", "sessionId": name, "cwd": "/repo"}
        entry |= {"timestamp": f"2031-05-06T{time}:00.000Z", "message": {"content": [block]}}
        lines(tmp_path / f"{name}.jsonl", entry)
    [rule] = tried({}, BUDGET, "--calls", tmp_path)["rules"]
    assert (rule["first"], rule["calls"]) == ("a.jsonl, line 1", 1)


def test_a_baseline_changes_only_what_it_makes_stricter(tmp_path):
    calls = [pay(1), pay(1, was="deny"), pay(4), pay(1), pay(9, agent_id="sales")]
    baseline = BUDGET.replace("default: pass", "default: abstain\nagents: [support-*]")
    report = tried({}, baseline, "--calls", lines(tmp_path / "calls", *calls))
    assert (changes(report), report["uncovered"]) == ([("line 4", "pass", "hold", 1)], 1)


def submit(agent, amount):
    return agent.post("/actions", {"tool": "pay", "args": {"amount": amount}})


def test_the_policy_in_force_changes_nothing_in_its_own_record(vigil):
    vigil.put("/policy", BUDGET)
    agent = vigil.agent()
    held = submit(agent, 6)
    assert submit(vigil.agent("other"), 1)["allowed"]
    vigil.advance("30m")
    vigil.post(f"/actions/{held['action_id']}/review", {"outcome": "released"})
    assert submit(agent, 6)["allowed"]
    vigil.advance("50m")
    assert not submit(agent, 1)["allowed"]
    vigil.advance("20m")
    assert submit(agent, 2)["allowed"]
    assert changes(tried(vigil.env, BUDGET)) == []
    stricter = changes(tried(vigil.env, BUDGET.replace("over: 1h", "over: 2h")))
    assert [change[1:] for change in stricter] == [("pass", "hold", 1)]


@pytest.mark.parametrize("per", ["org", "owner"])
def test_one_agents_replay_counts_the_agents_that_share_its_counter(vigil, per):
    vigil.put("/policy", "default: pass")
    for name in "ab":
        key = {"name": name, "scopes": ["agent"], "agent_id": name, "person": "finance"}
        submit(Api(vigil.url, vigil.post("/keys", key)["key"]), 4)
    env = vigil.env | {"VIGIL_API_KEY": vigil.new_key("review").key}
    report = tried(env, BUDGET.replace("per: agent", f"per: {per}"), "--agent", "b")
    assert (report["calls"], report["verdicts"]) == (1, {"hold": 1})


def test_a_named_policy_is_tried_beside_the_others(vigil):
    baseline = "default: abstain\nrules: [{id: huge, when: args.amount > 100, then: deny}]"
    vigil.put("/policy?name=security", baseline)
    vigil.put("/policy?name=trial", "default: deny\nmode: shadow")
    vigil.put("/policy?name=support", "default: pass\nagents: [support-*]")
    vigil.put("/policy?name=sales", "default: alert\nagents: [sales-*]")
    for agent in (vigil.agent("support-1"), vigil.agent("sales-1")):
        for amount in (200, 4, 4):
            submit(agent, amount)
    assert changes(tried(vigil.env, baseline, "--name", "security")) == []
    report = tried(vigil.env, BUDGET + "agents: [support-*]", "--name", "support")
    assert (report["calls"], report["uncovered"]) == (3, 3)
    assert [(one["policy"], one["rule"], one["calls"]) for one in report["changes"]] == [
        ("support", "budget", 1)
    ]
    abandoned = tried(vigil.env, "default: pass\nagents: [other]", "--name", "support")
    assert abandoned["verdicts"] == {"hold": 2, "deny": 1}

import json

import pytest

from tests.support.commands import run

pytestmark = pytest.mark.one_engine

LIMIT = "default: pass\nrules:\n- {id: big, when: args.amount > 10.5, then: deny}\n"


def test_a_starter_is_written_checked_pushed_and_shown(vigil, tmp_path):
    file = tmp_path / "policy.yaml"
    assert run({}, "policy", "init", "assistant", file).exit_code == 0
    assert "already exists" in run({}, "policy", "init", "coding", file).stderr
    digest = json.loads(run({}, "policy", "check", file, "--json").stdout)["policy_digest"]
    assert digest in run(vigil.env, "policy", "push", file).stdout
    assert run(vigil.env, "policy", "show").stdout == file.read_text()


def test_check_gives_line_and_rule():
    result = run({}, "policy", "check", "-", input=LIMIT.replace("args", "arg"))
    assert result.exit_code == 3
    assert "line 3: rule 'big': unknown variable 'arg'" in result.stderr


def test_recorded_actions_are_replayed(vigil):
    vigil.put("/policy", "default: pass")
    agent = vigil.agent()
    for amount in (10.25, 10.75, 11):
        agent.post("/actions", {"tool": "pay", "args": {"amount": amount}})
    report = json.loads(run(vigil.env, "policy", "test", "-", "--json", input=LIMIT).stdout)
    assert (report["calls"], report["changed"]) == (3, 2)
    assert [(c["was"], c["now"], c["rule"]) for c in report["changes"]] == [("pass", "deny", "big")]


def test_a_file_of_calls_is_replayed_without_a_server(tmp_path):
    calls = tmp_path / "calls.jsonl"
    calls.write_text('{"tool": "pay", "args": {"amount": 11}, "gate_status": "pass"}\n\n')
    assert "1 would change" in run({}, "policy", "test", "-", "--calls", calls, input=LIMIT).stdout
    calls.write_text('{"args": {}}')
    assert "line 1" in run({}, "policy", "test", "-", "--calls", calls, input=LIMIT).stderr

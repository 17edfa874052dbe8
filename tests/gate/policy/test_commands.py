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


def test_an_ask_that_was_held_is_no_change(vigil):
    vigil.put("/policy", "default: ask")
    assert vigil.agent().post("/actions", {"tool": "pay", "args": {}})["gate_status"] == "hold"
    replayed = run(vigil.env, "policy", "test", "-", "--json", input="default: ask")
    assert json.loads(replayed.stdout)["changes"] == []


def test_a_file_of_calls_is_replayed_without_a_server(tmp_path):
    calls = tmp_path / "calls.jsonl"
    calls.write_text('{"tool": "pay", "args": {"amount": 11}, "gate_status": "pass"}\n\n')
    assert "1 would change" in run({}, "policy", "test", "-", "--calls", calls, input=LIMIT).stdout
    calls.write_text('{"args": {}}')
    assert "line 1" in run({}, "policy", "test", "-", "--calls", calls, input=LIMIT).stderr


CALL = {"tool": "pay", "args": {"amount": 11}, "gate_status": "pass"}


def replay_file(tmp_path, content, *options, policy=LIMIT):
    calls = tmp_path / "calls.json"
    calls.write_bytes(content if isinstance(content, bytes) else content.encode())
    return run({}, "policy", "test", "-", "--calls", calls, *options, input=policy)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([CALL, CALL]),
        json.dumps([CALL, CALL], indent=2),
        json.dumps({"prompt": "Pay.", "calls": [CALL, CALL]}, indent=2),
        f"[{json.dumps(CALL)},\n{json.dumps(CALL)}]",
        f"\ufeff\r\n{json.dumps(CALL)}\r\n{json.dumps(CALL | {'logged_at': 5})}",
    ],
)
def test_calls_are_read_as_lines_or_as_one_document(tmp_path, content):
    assert "2 would change" in replay_file(tmp_path, content).stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no calls"),
        ("[]", "has no calls"),
        ("```json\n[]\n```", "near '```json"),
        ('{"calls": []}', "has no calls"),
        ('{"tool": "pay", "arguments": {}}', "'arguments'; did you mean 'args'"),
        ('{"tool": "pay", "payload": {}}', "args is missing, and 'payload'"),
        ('[{"tool": "pay", "args": {}, "contxt": {}}]', "item 1: unknown field 'contxt'"),
        ('{"tool": "pay", "args": {}, "status": "pass"}', "did you mean 'gate_status'"),
        ('{"promt": "Pay.", "calls": [{"tool": "pay"}]}', "did you mean 'prompt'"),
        ('{"tool": "pay", "args": {}, "bii_before": 80}', "bii_before"),
        (json.dumps(CALL).encode("utf-16"), "save the calls as UTF-8"),
    ],
)  # fmt: skip
def test_a_file_that_would_be_misread_is_refused(tmp_path, content, cause):
    result = replay_file(tmp_path, content)
    assert result.exit_code == 3
    assert cause in result.stderr


def test_a_run_shares_its_fields_with_its_calls(tmp_path):
    when = "agent_id == 'a' && context.prompt + context.cwd == 'Pay./x'"
    policy = json.dumps({"rules": [{"id": "a", "when": when, "then": "pass"}]})
    calls = {"agent_id": "a", "prompt": "Pay.", "calls": [{"tool": "t", "context": {"cwd": "/x"}}]}
    output = replay_file(tmp_path, json.dumps(calls), policy=policy).stdout
    assert "(1 pass)" in output
    assert "Not compared: 1 with no gate_status" in output


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('{\n// ours\n"default": "hold"}', "line 2: JSON has no // comments"),
        ('/* ours */\n{"default": "hold"}', "line 1: JSON has no /* comments"),
        ('{"lists": {"a": ["//x",\n// old\n"Acme"]}}', "line 2: JSON has no // comments"),
        ("lists:\n  a:\n  - Acme // old", "line 3: a comment starts with #"),
        ("lists:\n  a:\n  - Acme\n    - Other", "line 3: this item runs on into the next line"),
        ("lists:\n  a: [Acme\n    Other]", "line 2: this item runs on into the next line"),
    ],
)
def test_a_comment_or_a_second_item_never_joins_a_value(source, cause):
    assert cause in run({}, "policy", "check", "-", input=source).stderr

import json

from tests.support.commands import run

POLICY = """
default: ask
shell: {Bash: command}
rules:
  - {id: plain, when: 'command.name in ["ls", "cat"]', then: pass}
  - {id: outside, when: '!file.inside', then: hold}
"""


def use(key, command, cwd="/home/me/repo"):
    block = {"type": "tool_use", "id": key, "name": "Bash", "input": {"command": command}}
    message = {"role": "assistant", "content": [{"type": "text", "text": "Next."}, block]}
    return {"type": "assistant", "sessionId": "s", "cwd": cwd, "message": message}


def write(file, *entries, end=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(entry) + "\n" for entry in entries) + end)
    return file


def replay(path, *options):
    return run({}, "policy", "test", "-", "--calls", path, *options, input=POLICY)


def session(folder):
    return write(
        folder / "repo/s.jsonl",
        {"type": "summary", "summary": "Work"},
        {"type": "user", "sessionId": "s", "cwd": "/home/me/repo", "message": {"content": "Go."}},
        use("1", "cat ~/repo/a ../b", cwd="/home/me/repo/web"),
        use("2", "make a; make b"),
        use("3", "make; cat /etc/hosts"),
        end='{"type": "assistant", "message": {"content": [{"type": "tool_use", "na',
    )


def test_a_transcript_is_reported_by_rule_and_by_program(tmp_path):
    report = json.loads(replay(session(tmp_path), "--json").stdout)
    assert report["verdicts"] == {"pass": 1, "ask": 1, "hold": 1}
    assert (report["interrupted"], report["unreadable"]) == (2, 1)
    assert [(row["rule"], row["calls"]) for row in report["rules"]] == [(None, 2), ("outside", 1)]
    assert report["programs"] == [
        {"program": "make", "calls": 2, "first": "line 4", "example": "make a"},
        {"program": "cat", "calls": 1, "first": "line 5", "example": "cat /etc/hosts"},
    ]


def test_a_folder_counts_each_call_once_and_includes_subagents(tmp_path):
    session(tmp_path)
    write(tmp_path / "repo/t.jsonl", use("3", "make; cat /etc/hosts"))
    write(tmp_path / "repo/s/subagents/a.jsonl", use("4", "ls ..", cwd="/home/me/repo/web"))
    output = replay(tmp_path).stdout
    assert "Replayed 4 (2 pass, 1 ask, 1 hold)" in output
    assert "Would interrupt 2 (50.0%)" in output


def test_a_command_cannot_drive_the_terminal(tmp_path):
    output = replay(write(tmp_path / "s.jsonl", use("1", "make '\x1b[2J'"))).stdout
    assert "make" in output
    assert "\x1b" not in output


def test_a_folder_without_transcripts_is_an_error(tmp_path):
    assert "no Claude Code transcript" in replay(tmp_path).stderr

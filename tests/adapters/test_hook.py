import asyncio
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import vigil
from tests.adapters.doors import VIGIL, agent_environment, hook_input, run
from tests.support.stub_gate import ALLOWED, HANG, stub_gate

HOOK = [VIGIL, "hook"]
CALL = hook_input("Bash", {"command": "ls"})


@pytest.fixture
def allowing():
    """An environment in which only the fault under test can block the call."""
    with stub_gate(ALLOWED) as gate:
        yield agent_environment(gate.url, "key")


@pytest.mark.parametrize("options", [[], ["--timeout", "30s"], ["--timeout=30s"]])
@pytest.mark.parametrize("text", [CALL, b"\xef\xbb\xbf" + CALL + b"\r\n"], ids=["plain", "bom"])
async def test_a_pass_prints_nothing(allowing, options, text):
    result = await run([*HOOK, *options], allowing, text)
    assert (result.status, result.out, result.err) == (0, "", "")


async def test_a_tool_call_imports_nothing_heavy(allowing):
    result = await run(HOOK, {**allowing, "PYTHONPROFILEIMPORTTIME": "1"}, CALL)
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert result.status == 0
    assert "http.client" in imported
    assert not imported & {"click", "rich", "asyncio", "aiohttp", "msgspec", "vigil.signing"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--nope"], "usage"), (["--timeout"], "usage"), (["--timeout", "soon"], "not a duration")],
)
async def test_a_usage_error_blocks(allowing, options, cause):
    result = await run([*HOOK, *options], allowing, CALL)
    assert result.status == 2
    assert cause in result.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "not valid JSON"),
        (b"\xff", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (hook_input("Bash", {"command": "\ud800"}), "cannot be written as JSON"),
        (b"{}", "tool_name"),
        (CALL.replace(b"PreToolUse", b"PostToolUse"), "PreToolUse"),
    ],
    ids=["empty", "binary", "deep", "lone-surrogate", "no-fields", "other-event"],
)
async def test_other_input_blocks(allowing, text, cause):
    result = await run(HOOK, allowing, text)
    assert result.status == 2
    assert cause in result.err


@pytest.mark.parametrize(
    ("variable", "value"),
    [("VIGIL_API_KEY", "operator"), ("VIGIL_AGENT_KEY", ""), ("VIGIL_URL", "127.0.0.1")],
)
async def test_a_wrong_environment_blocks_and_names_the_variable(allowing, variable, value):
    result = await run(HOOK, {**allowing, variable: value}, CALL)
    assert result.status == 2
    assert variable in result.err


@pytest.mark.parametrize(
    "module", ["cli/hook_process.py", "adapters/hook/command.py", "client/api.py", "errors.py"]
)
async def test_a_broken_installation_blocks(allowing, tmp_path, module):
    shutil.copytree(Path(vigil.__file__).parent, tmp_path / "vigil")
    (tmp_path / "vigil" / module).write_text("import a_missing_module")
    result = await run(HOOK, {**allowing, "PYTHONPATH": str(tmp_path)}, CALL)
    assert result.status == 2
    assert "a_missing_module" in result.err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_blocks(number):
    with stub_gate(HANG) as gate:
        environment = agent_environment(gate.url, "key")
        hook = subprocess.Popen(HOOK, env=environment, stdin=subprocess.PIPE)
        with hook.stdin:
            hook.stdin.write(CALL)
        assert gate.asked.wait(30)
        hook.send_signal(number)
        assert hook.wait(30) == 2


def test_input_that_never_ends_blocks_at_the_deadline(allowing):
    with subprocess.Popen(
        [*HOOK, "--timeout", "100ms"], env=allowing, stdin=subprocess.PIPE
    ) as hook:
        assert hook.wait(30) == 2


async def test_it_blocks_even_with_nowhere_to_say_why(allowing):
    assert (await run(["sh", "-c", '"$0" hook 2>&- <&-', VIGIL], allowing)).status == 2


async def test_a_reason_cannot_drive_the_terminal():
    denied = {"allowed": False, "action_id": 7, "gate_status": "deny", "reason": "\x1b[2Jno"}
    with stub_gate((200, denied)) as gate:
        result = await run(HOOK, agent_environment(gate.url, "key"), CALL)
    assert result.status == 2
    assert "denied this call (action 7): ⟨U+001B⟩[2Jno." in result.err


async def printed_hook(program, environment, *options):
    settings = json.loads((await run([*program, "hook", "settings", *options], environment)).out)
    assert settings["env"] == {"VIGIL_URL": environment["VIGIL_URL"]}
    [group] = settings["hooks"]["PreToolUse"]
    assert group["matcher"] == "*"
    return group["hooks"][0]


@pytest.mark.parametrize("program", [[VIGIL], [sys.executable, "-m", "vigil"]])
async def test_the_printed_command_works_in_any_folder(allowing, program, tmp_path, monkeypatch):
    hook = await printed_hook(program, allowing)
    (tmp_path / "vigil.py").write_text("")
    monkeypatch.chdir(tmp_path)
    shell = ["sh", "-c", hook["command"]]
    allowed, malformed = await asyncio.gather(run(shell, allowing, CALL), run(shell, allowing))
    assert (allowed.status, malformed.status) == (0, 2)


async def test_the_printed_command_blocks_once_vigil_is_removed(allowing, tmp_path):
    program = tmp_path / "my tools" / "vigil"
    program.parent.mkdir()
    program.symlink_to(VIGIL)
    shell = ["sh", "-c", (await printed_hook([program], allowing))["command"]]
    assert (await run(shell, allowing, CALL)).status == 0
    program.unlink()
    assert (await run(shell, allowing, CALL)).status == 2


@pytest.mark.parametrize(
    ("options", "own", "hosts"), [([], "9m", 600), (["--timeout", "1h"], "1h", 3660)]
)
async def test_the_hook_gives_up_before_its_host_does(allowing, options, own, hosts):
    hook = await printed_hook([VIGIL], allowing, *options)
    assert f"--timeout {own} " in hook["command"]
    assert (hook["timeout"], hook["onFailure"]) == (hosts, "block")

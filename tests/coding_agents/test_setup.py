"""`vigil hook setup`, on a machine with an /etc of its own."""

import json
import subprocess
import tomllib

import pytest

from tests.adapters.doors import hook_input

pytestmark = pytest.mark.one_engine

CLAUDE = "claude-code/managed-settings.d/vigil.json"
CODEX = "codex/requirements.toml"
THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "audit"}]}
THEIR_REQUIREMENTS = [
    """# Café: ask the platform team.
allowed_sandbox_modes = ["read-only"]
[features]
hooks = false
apps = false
[[hooks.PreToolUse]]
matcher = "Bash"
[[hooks.PreToolUse.hooks]]
type = "command"
command = "audit"
""",
    """\ufeff# Café: ask the platform team.\r
allowed_sandbox_modes = ["read-only"]\r
features.apps = false\r
hooks = {PreToolUse = [{matcher = "Bash", hooks = [{type = "command", command = "audit"}]}]}""",
]


@pytest.mark.parametrize(("options", "file"), [([], CLAUDE), (["--for", "codex"], CODEX)])
def test_it_installs_what_it_prints(laptop, options, file):
    printed = laptop.set_up(*options)
    assert f"/etc/{file}" in printed.stderr
    assert not (laptop.etc / file).exists()
    laptop.install(*options)
    assert (laptop.etc / file).read_text() == printed.stdout
    assert (laptop.etc / file).stat().st_mode & 0o777 == 0o644
    assert laptop.key_file.read_text().strip() not in printed.stdout


@pytest.mark.parametrize("theirs", THEIR_REQUIREMENTS, ids=["tables", "inline"])
def test_codexs_requirements_lose_nothing_and_get_one_hook(laptop, theirs):
    path = laptop.write(laptop.etc / CODEX, theirs)
    laptop.install("--for", "codex")
    laptop.install("--for", "codex", "--timeout", "1h")
    assert path.read_text().startswith("# Café: ask the platform team.")
    merged = tomllib.loads(path.read_text())
    their_hook, ours = merged.pop("hooks")["PreToolUse"]
    assert (their_hook, ours["hooks"][0]["timeout"]) == (THEIR_HOOK, 3660)
    assert merged == {
        "allowed_sandbox_modes": ["read-only"],
        "allow_managed_hooks_only": True,
        "features": {"hooks": True, "apps": False},
    }


@pytest.mark.parametrize("text", ["[features", "features = 1", "hooks.PreToolUse = 'audit'"])
def test_broken_requirements_are_left_alone(laptop, text):
    path = laptop.write(laptop.etc / CODEX, text)
    done = laptop.set_up("--for", "codex", "--install")
    assert "not requirements that Codex can read" in done.stderr
    assert path.read_text() == text


def test_claude_codes_other_managed_settings_stay_in_force(laptop):
    theirs = {"requiredMinimumVersion": "2.1.1000", "env": {"NO_PROXY": "wiki.example"}}
    path = laptop.write(laptop.etc / "claude-code/managed-settings.json", theirs)
    laptop.install("--http")
    assert json.loads(path.read_text()) == theirs
    ours = json.loads((laptop.etc / CLAUDE).read_text())
    assert ours["requiredMinimumVersion"] == "2.1.1000"
    assert ours["env"]["NO_PROXY"] == "wiki.example,127.0.0.1"
    assert (laptop.etc / CLAUDE).stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--for", "codex"], "Codex has no HTTP hook"), (["--timeout", "9m"], "at most 1m")],
)
def test_an_http_hook_that_would_not_work_is_refused(laptop, options, cause):
    done = laptop.set_up("--http", *options)
    assert (done.stdout, cause in done.stderr) == ("", True)


def test_a_claude_code_that_would_fail_open_is_refused(laptop):
    laptop.write(laptop.home / "claude", "#!/bin/sh\necho '2.1.99 (Claude Code)'").chmod(0o755)
    done = laptop.set_up("--http", PATH=f"{laptop.home}:{laptop.env['PATH']}")
    assert (done.stdout, "2.1.295 or later" in done.stderr) == ("", True)


def test_an_operators_key_is_not_installed(laptop):
    laptop.key_file.write_text(laptop.vigil.key)
    assert "an operator's key" in laptop.set_up("--http", "--install").stderr
    assert not (laptop.etc / CLAUDE).exists()


def test_codexs_command_blocks_beside_an_operators_key_and_once_vigil_is_removed(laptop):
    laptop.vigil.put("/policy", "default: pass")
    [group] = tomllib.loads(laptop.set_up("--for", "codex").stdout)["hooks"]["PreToolUse"]
    command = group["hooks"][0]["command"]

    def run(text, **env):
        call = hook_input("Bash", {"command": "ls"})
        return subprocess.run(["/bin/sh", "-c", text], input=call, env=env, capture_output=True)

    assert run(command).returncode == 0
    assert b"VIGIL_API_KEY is set" in run(command, VIGIL_API_KEY="operator").stderr
    removed = run(command.replace("/python", "/removed"))
    assert (removed.returncode, b"VIGIL did not allow" in removed.stderr) == (2, True)

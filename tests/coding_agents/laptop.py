"""A developer's machine in a temporary folder: an empty home, a project, and an /etc of its own."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import termios
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.adapters.doors import VIGIL
from tests.coding_agents.model import scripted_model

PACKAGES = Path(__file__).with_name("node_modules")
CLAUDE_CODE = "@anthropic-ai/claude-code-*/claude"
CODEX = "@openai/codex-*/vendor/*/bin/codex"
MODEL_KEY = "made-up-key-for-the-scripted-model"

_WITH_OWN_ETC = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"']


def installed(pattern):
    """The program's own binary, which needs neither Node nor an install script."""
    for path in sorted(PACKAGES.glob(pattern)):
        return str(path)
    pytest.skip("run `npm ci` in tests/coding_agents")


class Laptop:
    def __init__(self, folder, vigil):
        self.vigil = vigil
        self.etc, self.home, self.project = folder / "etc", folder / "home", folder / "my $project"
        for place in (self.etc, self.home, self.project, folder / "tmp"):
            place.mkdir()
        for name in ("passwd", "group", "ld.so.cache"):
            shutil.copy(f"/etc/{name}", self.etc)
        self.key_file = self.home / "agent's key"
        self.key_file.write_text(vigil.agent("laptop").key + "\n")
        self.env = {"HOME": str(self.home), "PATH": os.defpath, "TMPDIR": str(folder / "tmp")}
        self.env |= {"SHELL": "/bin/bash", "TERM": "xterm"}

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def made(self):
        """The files that the scripted calls have made in the project."""
        return {path.stem for path in self.project.rglob("*.made")}

    def run(self, *command, **env):
        return subprocess.run(
            [*_WITH_OWN_ETC, self.etc, *command],
            cwd=self.project,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def set_up(self, *options, **env):
        place = ["--url", self.vigil.url, "--key-file", self.key_file]
        return self.run(VIGIL, "hook", "setup", *place, *options, **env)

    def install(self, *options):
        done = self.set_up("--install", *options)
        assert done.returncode == 0, done.stderr

    def claude(self, calls, *options, **env):
        """Runs `claude -p` through the calls, and returns what the model read about each."""
        with scripted_model(calls) as model:
            done = self.run(*self._claude(model), "-p", "Go.", *options, **env)
        assert len(model.results) == len(calls), done
        return model.results

    @contextmanager
    def claude_in_a_terminal(self, calls, mode="default"):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [MODEL_KEY[-20:]], "rejected": []},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        self.write(self.home / ".claude.json", state)
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        shown = bytearray()

        def watch():
            with suppress(OSError):
                while chunk := os.read(ours, 65536):
                    shown.extend(chunk)

        def shows(text):
            """The program moves the cursor in place of writing spaces, so those are left out."""
            return text.replace(" ", "") in screen()

        def screen():
            return re.sub(r"\x1b\[[0-9;?<>]*[a-zA-Z]|\s", "", shown.decode(errors="replace"))

        with scripted_model(calls) as model:
            process = subprocess.Popen(
                [*_WITH_OWN_ETC, self.etc, *self._claude(model, mode), "Go."],
                cwd=self.project,
                env=self.env,
                start_new_session=True,
                **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            )
            os.close(theirs)
            threading.Thread(target=watch, daemon=True).start()
            try:
                yield SimpleNamespace(
                    shows=shows, press=lambda keys: os.write(ours, keys), results=model.results
                )
            finally:
                print(screen()[-3000:])
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                os.close(ours)

    def codex(self, calls):
        """Runs `codex exec` in a project that the user trusts."""
        binary = installed(CODEX)
        with scripted_model(calls) as model:
            self.write(
                self.home / ".codex/config.toml",
                f"""
                model = "gpt-5.5"
                model_provider = "scripted"
                features.plugins = false
                analytics.enabled = false
                projects."{self.project}".trust_level = "trusted"
                [model_providers.scripted]
                name = "scripted"
                base_url = "{model.url}/v1"
                env_key = "MODEL_KEY"
                wire_api = "responses"
                """,
            )
            options = ["--skip-git-repo-check", "--sandbox", "danger-full-access"]
            done = self.run(binary, "exec", *options, "Go.", MODEL_KEY=MODEL_KEY)
        assert len(model.results) == len(calls), done
        return model.results

    def _claude(self, model, mode="default"):
        return [
            "env",
            f"ANTHROPIC_BASE_URL={model.url}",
            f"ANTHROPIC_API_KEY={MODEL_KEY}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
            installed(CLAUDE_CODE),
            "--permission-mode",
            mode,
        ]

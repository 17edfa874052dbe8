"""Claude Code's managed settings, which outrank a project's. VIGIL has a file of its own there."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from vigil.adapters.hook.mapping import CLAUDE_CODE, ENTRYPOINT_HEADER, ENTRYPOINT_VARIABLE
from vigil.cli.hook_setup.hook import Hook, waiting_fields
from vigil.client.calls import parse_object
from vigil.errors import Conflict
from vigil.secret_settings import read_text
from vigil.times import SECOND

_FOLDER = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)
PATH = _FOLDER / "managed-settings.d/vigil.json"
OLDEST_VERSION = "2.1.295"  # This is the first that has `onFailure`.

# These would let a repository put its own code into the hook's first program.
_LOADER_VARIABLES = ("LD_AUDIT", "LD_DEBUG", "LD_LIBRARY_PATH", "LD_PRELOAD")
_PROXY_EXCEPTIONS = ("NO_PROXY", "no_proxy")


def command_settings(hook: Hook) -> dict[str, Any]:
    # Claude Code fills in the folder, which stays one word, since with `args` no shell takes part.
    program, *args = hook.command(CLAUDE_CODE, "CLAUDE_PROJECT_DIR=${CLAUDE_PROJECT_DIR}")
    managed = _managed_variables()
    env = {name: managed.get(name, "") for name in _LOADER_VARIABLES}
    return _settings(hook, {"type": "command", "command": program, "args": args}, env)


def http_settings(hook: Hook, key: str) -> dict[str, Any]:
    handler = {
        "type": "http",
        "url": f"{hook.url}/hooks/claude-code?wait={hook.timeout / SECOND:g}",
        # The key is written out, since a repository could replace a variable's value.
        "headers": {"Authorization": f"Bearer {key}", ENTRYPOINT_HEADER: f"${ENTRYPOINT_VARIABLE}"},
        "allowedEnvVars": [ENTRYPOINT_VARIABLE],
    }
    # A repository could name a proxy that answers in the server's place.
    sources = (_managed_variables(), os.environ)
    lists = [source.get(name, "") for source in sources for name in _PROXY_EXCEPTIONS]
    hosts = ",".join([*lists, urlsplit(hook.url).hostname or ""]).split(",")
    env = dict.fromkeys(_PROXY_EXCEPTIONS, ",".join(dict.fromkeys(filter(None, hosts))))
    env["NODE_TLS_REJECT_UNAUTHORIZED"] = "1"
    if hook.ca_file:
        env["NODE_EXTRA_CA_CERTS"] = str(hook.ca_file)
    return _settings(hook, handler, env)


def refuse_old_version() -> None:
    """The oldest versions ignore `requiredMinimumVersion` too, and would run calls unjudged."""
    if program := shutil.which("claude"):
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        if _numbers(said) < _numbers(OLDEST_VERSION):
            raise Conflict(f"{program} is not Claude Code {OLDEST_VERSION} or later; update it")


def _settings(hook: Hook, handler: dict[str, Any], env: dict[str, str]) -> dict[str, Any]:
    handler |= {**waiting_fields(hook.url, hook.timeout), "onFailure": "block"}
    required = [str(other.get("requiredMinimumVersion")) for other in _other_settings()]
    return {
        "requiredMinimumVersion": max([OLDEST_VERSION, *required], key=_numbers),
        # Another hook could rewrite a call after it was judged, or answer a prompt for the user.
        "allowManagedHooksOnly": True,
        "env": env,
        "hooks": {"PreToolUse": [{"matcher": "*", "hooks": [handler]}]},
    }


def _other_settings() -> list[dict[str, Any]]:
    """Where two managed files set one value, the later wins, so ours repeats the others'."""
    paths = [*_FOLDER.glob("managed-settings.json"), *sorted(PATH.parent.glob("[!.]*.json"))]
    others = [str(path) for path in paths if path != PATH]
    return [parse_object(read_text(path).strip() or "{}", path) for path in others]


def _managed_variables() -> dict[str, str]:
    tables = [other["env"] for other in _other_settings() if isinstance(other.get("env"), dict)]
    return {name: str(value) for table in tables for name, value in table.items()}


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", version)[:3]]

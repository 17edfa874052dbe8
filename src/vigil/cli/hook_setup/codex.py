"""Codex's requirements, which outrank a project's settings and need no review by the user."""

import shlex
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from vigil.adapters.hook.mapping import CODEX
from vigil.cli.hook_process import BLOCK
from vigil.cli.hook_setup.hook import Hook, waiting_fields
from vigil.errors import Invalid
from vigil.secret_settings import read_text

PATH = Path("/etc/codex/requirements.toml")

_OURS = f" -m vigil hook --for {CODEX} "
# Codex runs the tool after any other status, and after this one if nothing was said.
_OR_BLOCK = f"|| /bin/sh -c 'echo VIGIL did not allow this call. >&2; exit {BLOCK}'"


def requirements(hook: Hook) -> str:
    """This machine's requirements, comments and all, with VIGIL's hook added or updated."""
    try:
        document = tomlkit.parse(read_text(str(PATH)) if PATH.exists() else "")
        _add(document, hook)
    except (TOMLKitError, AttributeError, TypeError) as error:
        raise Invalid(f"{PATH}: these are not requirements that Codex can read: {error}") from None
    return tomlkit.dumps(document)


def _add(document: Any, hook: Hook) -> None:
    # Another hook could rewrite a call after it was judged.
    document["allow_managed_hooks_only"] = True
    document.setdefault("features", {})["hooks"] = True
    command = f"{shlex.join(hook.command(CODEX))} {_OR_BLOCK}"
    handler = {"type": "command", "command": command, **waiting_fields(hook.url, hook.timeout)}
    hooks = document.setdefault("hooks", {})
    for group in hooks.get("PreToolUse", ()):
        for earlier in group.get("hooks", ()):
            if _OURS in earlier.get("command", ""):
                group["matcher"] = "*"
                earlier.update(handler)
                return
    if "PreToolUse" in hooks:
        hooks["PreToolUse"].append({"matcher": "*", "hooks": [handler]})
    else:
        hooks["PreToolUse"] = [{"matcher": "*", "hooks": [handler]}]

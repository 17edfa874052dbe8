"""The hook as both programs' settings describe it, and how a settings file is written."""

import math
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from vigil.adapters.hook.mapping import ENTRYPOINT_VARIABLE
from vigil.db.files import written_whole
from vigil.errors import Conflict
from vigil.times import SECOND, format_duration

_HOST_MARGIN = 60  # The program's own time-out comes this many seconds after the hook's.
# The hook only describes the call with these, or refuses to work beside them.
_INHERITED = ("HOME", ENTRYPOINT_VARIABLE, "VIGIL_API_KEY", "VIGIL_API_KEY_FILE")


@dataclass(frozen=True)
class Hook:
    url: str
    key_file: Path
    ca_file: Path | None
    timeout: int

    def command(self, program: str, *variables: str) -> list[str]:
        """A repository can set variables, so the command starts from an empty environment."""
        inherited = " ".join(f"{name}=${{{name}}}" for name in _INHERITED)
        fixed = [f"VIGIL_URL={self.url}", f"VIGIL_AGENT_KEY=file:{self.key_file}", *variables]
        if self.ca_file:
            fixed.append(f"SSL_CERT_FILE={self.ca_file}")
        # With -I, Python imports nothing from the working directory or the user's home.
        hook = [sys.executable, "-I", "-m", "vigil", "hook", "--for", program]
        timeout = ["--timeout", format_duration(self.timeout)]
        return ["/usr/bin/env", "-S", f"-i {inherited}", *fixed, *hook, *timeout]


def require_isolated_start() -> None:
    if subprocess.run([sys.executable, "-I", "-c", "import vigil"], capture_output=True).returncode:
        raise Conflict(
            "the hook would not find VIGIL, since it ignores PYTHONPATH and `pip install --user`; "
            "install VIGIL in a virtual environment"
        )


def waiting_fields(url: str, timeout: int) -> dict[str, object]:
    """Neither program shows a hook's output before it ends, so a fixed line says where to look."""
    return {
        "timeout": math.ceil(timeout / SECOND) + _HOST_MARGIN,
        "statusMessage": f"VIGIL: held calls wait at {url}/console",
    }


def write_settings(path: Path, text: str, *, only_group: int | None = None) -> None:
    """The agent's user must be able to read the file, whatever root's umask is."""
    umask = os.umask(0o022)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    finally:
        os.umask(umask)
    with written_whole(path.resolve()) as draft:
        draft.write_text(text, encoding="utf-8")
        if only_group is not None:
            os.chown(draft, -1, only_group)
        draft.chmod(0o644 if only_group is None else 0o640)

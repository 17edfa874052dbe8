"""Test data that is kept outside the repository, which a contributor may not have."""

import os
from pathlib import Path

import pytest

DEFAULT_FOLDER = Path(__file__).resolve().parents[3] / "shared"
# Each environment variable, with the place of its file or folder in the default folder.
DEFAULTS = {
    "AGENTDOJO_RUNS": "agentdojo/runs.jsonl",
    "CODING_CALLS": "coding-calls",
    "WEBHOOK_CONTRACT": "signed-webhooks.txt",
}
# The one reason for which a test may skip in CI.
ABSENT = "outside data is absent"


def outside_file(variable):
    """The path of a file or folder. Without it the test skips, but a mistyped setting fails."""
    chosen = os.environ.get(variable)
    path = Path(chosen) if chosen else DEFAULT_FOLDER / DEFAULTS[variable]
    if path.exists():
        return path
    if chosen:
        pytest.fail(f"{variable} names {path}, which does not exist", pytrace=False)
    pytest.skip(f"{ABSENT}: set {variable}, or put it at {path}", allow_module_level=True)

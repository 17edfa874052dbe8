"""Finding Node, and the packages that `npm ci` prepares."""

import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
TYPESCRIPT = REPOSITORY / "typescript"


def node_with(*paths):
    """The node command, provided that `npm ci` has made `paths`; otherwise the test skips."""
    node = shutil.which("node")
    if node is None:
        pytest.skip("Node is not installed")
    for path in paths:
        if not path.exists():
            pytest.skip(f"run `npm ci` in {path.parent.relative_to(REPOSITORY)}")
    return node

"""What a contributor meets in `.ci/run`: which tests may skip, and what needs root."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.outside import DEFAULTS
from tests.support.postgres import UNPRIVILEGED

SAMPLE = """
import pytest
from tests.support.outside import outside_file

def test_contract():
    assert outside_file("WEBHOOK_CONTRACT").read_text() == "the contract"

def test_calls():
    assert outside_file("CODING_CALLS").is_dir()

def test_runs():
    outside_file("AGENTDOJO_RUNS")

def test_tool():
    pytest.skip("a tool is not installed")
"""


@pytest.fixture
def run_sample(pytestconfig, tmp_path):
    """Runs the sample tests under a copy of the repository's own set-up."""
    tests = tmp_path / "clone/tests"
    shutil.copytree(pytestconfig.rootpath / "tests/support", tests / "support")
    shutil.copy(pytestconfig.rootpath / "tests/conftest.py", tests)
    (tests / "test_sample.py").write_text(SAMPLE)
    inherited = {name: value for name, value in os.environ.items() if name not in DEFAULTS}

    def run(**settings):
        command = [sys.executable, "-m", "pytest", "-v", "-rs", "--color=no"]
        env = {**inherited, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **settings}
        return subprocess.run(
            command, cwd=tests.parent, env=env, capture_output=True, text=True
        ).stdout

    return run


def test_in_ci_only_absent_data_excuses_a_skip(run_sample, tmp_path):
    (tmp_path / "shared/coding-calls").mkdir(parents=True)
    output = run_sample(CI="true", AGENTDOJO_RUNS="mistyped.jsonl")
    assert "test_contract SKIPPED" in output
    assert "outside data is absent: set WEBHOOK_CONTRACT" in output
    assert "test_calls PASSED" in output
    assert "test_runs FAILED" in output
    assert "AGENTDOJO_RUNS names mistyped.jsonl, which does not exist" in output
    assert "test_tool FAILED" in output


def test_outside_ci_any_test_may_skip_and_a_variable_says_where_data_is(run_sample, tmp_path):
    (tmp_path / "elsewhere.txt").write_text("the contract")
    output = run_sample(CI="", WEBHOOK_CONTRACT=str(tmp_path / "elsewhere.txt"))
    assert "test_contract PASSED" in output
    assert "test_tool SKIPPED" in output


def test_without_root_the_script_stops_at_once_and_says_what_to_run(pytestconfig):
    script = (pytestconfig.rootpath / ".ci/run").read_text()
    # It runs outside the checkout, so that it cannot start this suite again.
    options = {"cwd": "/", "env": {"PATH": os.defpath}, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-c", script], **options, **UNPRIVILEGED)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(".ci/run needs root")
    assert "make lint test" in done.stderr

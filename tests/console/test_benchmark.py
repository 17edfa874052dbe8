import subprocess
import sys

import pytest

from tests.support.node import REPOSITORY


def test_the_pages_benchmark_gets_an_answer_from_every_get():
    for package in ("httptools", "psutil"):
        pytest.importorskip(package, reason="the `bench` dependency group is not installed")
    command = [sys.executable, "-m", "benchmarks.pages", "--actions", "2000", "--runs", "1"]
    run = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    # Its exit code depends on timing, which no test judges.
    assert "requests; median" in run.stdout, run.stderr

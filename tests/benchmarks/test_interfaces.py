import subprocess
import sys

import pytest

for module in ("httptools", "psutil", "trustme"):
    pytest.importorskip(module, reason="the `bench` dependency group is not installed")

from benchmarks.interfaces import commands, routes  # noqa: E402
from benchmarks.interfaces.__main__ import uncovered  # noqa: E402


def test_every_write_route_form_and_command_has_a_case():
    assert uncovered() == set()


def test_a_missing_case_is_named(monkeypatch):
    monkeypatch.delitem(routes.ROUTES, "DELETE /keys/{}")
    monkeypatch.delitem(routes.FORMS, "/console/webhooks/{}/edit")
    monkeypatch.delitem(commands.COMMANDS, "admin backup")
    assert uncovered() == {
        "DELETE /keys/{}",
        "POST /console/webhooks/{}/edit",
        "vigil admin backup",
    }


def test_it_times_a_case_of_each_kind(pytestconfig):
    names = ["POST /keys", "POST /console/sign-out", "vigil keys self", "Gate.guard"]
    options = ["--actions", "1000", "--runs", "1", "--only", *names]
    command = [sys.executable, "-m", "benchmarks.interfaces", *options]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"x  {name}\n" in done.stdout for name in names)

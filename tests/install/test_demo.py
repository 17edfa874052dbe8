"""The demo, from the checkout and as a user would install it."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def assert_whole_story(output):
    deliveries = re.findall(r"verified (\S+) (\S+), answered (\d+)", output)
    assert [(event, status) for event, _, status in deliveries] == [
        ("gate.alert", "204"),
        ("gate.hold", "204"),
        ("review.released", "204"),
        ("gate.hold", "204"),
        ("review.released", "204"),
        ("gate.alert", "503"),
        ("gate.alert", "204"),
        ("gate.collapse", "204"),
    ]
    assert deliveries[5][1] == deliveries[6][1]
    assert re.findall(r"\n  held +(.*)", output) == [
        'gh pr comment 12 --body "Tests pass."  (rule comments)'
    ]
    assert re.findall(r"gate +(\w+) \(([^)]+)\)", output) == [
        ("allowed", "pass"),
        ("allowed", "alert"),
        ("refused", "hold, pending"),
        ("allowed", "hold, released"),
        ("refused", "hold, pending"),
        ("allowed", "hold, released"),
        ("allowed", "alert"),
        ("refused", "collapse"),
        ("refused", "collapse"),
    ]


def test_the_demo_serves_on_and_its_lines_can_be_pasted():
    command = [sys.executable, "-m", "vigil", "demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            output = ""
            while "vigil listen" not in (line := demo.stdout.readline()):
                assert line, output
                output += line
            lines = output.partition("another terminal:")[2]
            pasted = subprocess.run(["sh", "-ec", lines], capture_output=True, text=True)
        finally:
            demo.send_signal(signal.SIGINT)

    assert_whole_story(output)
    assert pasted.returncode == 0, pasted.stderr
    assert "send_email" in pasted.stdout and "/console" in output
    assert demo.returncode == 0


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(source, tmp_path):
    uv = pytest.importorskip("uv", reason="uv is not installed").find_uv_bin()

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, CHECKOUT)
        [package] = tmp_path.glob("vigil_gate-*.whl")
    elif shutil.which("git") and (CHECKOUT / ".git").exists():
        package = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    run(uv, "venv", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--python", "env", "-c", CHECKOUT / "constraints.txt", package)

    assert_whole_story(run(tmp_path / "env/bin/vigil", "demo", "--exit"))

import json
import subprocess
import sys

import pytest

for module in ("httptools", "psutil", "trustme"):
    pytest.importorskip(module)

RATE = "Events/s, publish to receiver"


def benchmark(config, *options):
    command = [sys.executable, "-m", "benchmarks", *options]
    return subprocess.run(command, cwd=config.rootpath, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_it_reports_vigil_beside_the_relay(pytestconfig, tmp_path):
    file = tmp_path / "runs.json"
    done = benchmark(pytestconfig, "--seconds", "0.1", "--rounds", "1", "--json", file)
    assert done.returncode == 0, done.stderr
    assert "| Peak memory, MB |" in done.stdout
    report = json.loads(file.read_text())
    [vigil], [relay] = (report["figures"][RATE][name] for name in ("sqlite", "relay"))
    assert report["ratios"][f"{RATE} ÷ relay"] == {"sqlite": vigil["value"] / relay["value"]}


def test_a_peer_without_an_address_is_a_usage_error(pytestconfig):
    done = benchmark(pytestconfig, "--systems", "svix")
    assert done.returncode == 2
    assert "[svix] table" in done.stderr

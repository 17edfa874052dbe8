"""Each benchmark runs to its end on a tiny input. No test judges a timing."""

import json
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")

RATE = "Events/s, publish to receiver"
BRIEFLY = ("--seconds", "0.1", "--rounds", "1")


@pytest.fixture
def benchmark(pytestconfig):
    def run(module, *options, exit_code=0):
        command = [sys.executable, "-m", module, *options]
        done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stderr
        return done

    return run


def test_it_reports_vigil_beside_the_relay(benchmark, tmp_path):
    file = tmp_path / "runs.json"
    assert "| Peak memory, MB |" in benchmark("benchmarks", *BRIEFLY, "--json", file).stdout
    report = json.loads(file.read_text())
    [vigil], [relay] = (report["figures"][RATE][name] for name in ("sqlite", "relay"))
    assert report["ratios"][f"{RATE} ÷ relay"] == {"sqlite": vigil["value"] / relay["value"]}


def test_another_version_is_served_by_the_python_that_is_given(benchmark, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho "$@" > "$0.ran"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o700)
    options = ["--systems", "sqlite", "--scenarios", "gate-10", "--against", python]
    done = benchmark("benchmarks", *BRIEFLY, *options)
    assert re.search(r"Gate passes/s, 10 rules ÷ other version \| \d", done.stdout)
    assert python.with_suffix(".ran").read_text().startswith("-m vigil serve")


def test_a_counter_and_ten_policies_are_each_timed_beside_the_plain_gate(benchmark):
    options = ["--systems", "sqlite", "--scenarios", "gate-10,counter*,policies"]
    done = benchmark("benchmarks", *BRIEFLY, *options, "--counted-calls", "100")
    for ratio in ("One counter ÷ none", "Ten policies ÷ one", "Old counter ÷ new"):
        assert re.search(rf"{ratio} \| \d", done.stdout)


def test_a_peer_without_an_address_is_a_usage_error(benchmark):
    assert "[svix] table" in benchmark("benchmarks", "--systems", "svix", exit_code=2).stderr


def test_each_kind_of_interface_is_timed(benchmark):
    done = benchmark("benchmarks.interfaces", "--rounds", "1", "--actions", "10")
    kinds = set(re.findall(r"^([\w ]+): .* \d+\.\d\d$", done.stdout, re.MULTILINE))
    assert kinds == {"API route", "Console page", "Command", "Hook", "HTTP hook", "Adapter"}


def test_a_healthy_receiver_is_timed_beside_hanging_ones(benchmark):
    done = benchmark("benchmarks.isolation", "--deliveries", "10000", "--seconds", "0.2")
    assert "50 hanging receivers, 10,000 waiting" in done.stdout
    assert re.search(r"Ratio of p99: +\d", done.stdout)

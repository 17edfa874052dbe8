"""The whole `vigil hook` process, against a real server, beside a Python that only imports.

python -m benchmarks.hook [--runs 200]
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness.server import serve
from benchmarks.report import machine

TARGET = 1.5
BASELINE = [sys.executable, "-c", "import http.client, json"]
HOOK = [str(Path(sys.executable).with_name("vigil")), "hook"]
POLICY = {"rules": [{"id": "work", "when": 'tool in ["Bash", "Write"]', "then": "pass"}]}


def event(tool: str, **args: str) -> bytes:
    call = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": args}
    return json.dumps({**call, "session_id": "benchmark", "cwd": "/repo"}).encode()


def write(size: int) -> bytes:
    return event("Write", file_path="/repo/a.py", content='print("a line here")\n' * (size // 21))


CASES = {
    "import http.client, json": (BASELINE, b""),
    "hook, a shell command": (HOOK, event("Bash", command="git status")),
    "hook, a 20 KB file": (HOOK, write(20_000)),
    "hook, a 1 MB file": (HOOK, write(1_000_000)),
}


def measure(environment: dict[str, str], runs: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in CASES}
    for _ in range(runs + 1):
        for name, (command, stdin) in CASES.items():
            began = time.perf_counter()
            subprocess.run(command, input=stdin, env=environment, check=True)
            times[name].append((time.perf_counter() - began) * 1000)
    return {name: each[1:] for name, each in times.items()}  # the first run writes bytecode


async def main(runs: int) -> int:
    async with serve() as server:
        await server.api.call("PUT", "/policy", POLICY)
        wanted = {"name": "hook", "scopes": ["agent"], "agent_id": "coder"}
        key = (await server.api.call("POST", "/keys", wanted))["key"]
        environment = {"PATH": os.defpath, "VIGIL_URL": server.urls[0], "VIGIL_AGENT_KEY": key}
        environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
        times = await asyncio.to_thread(measure, environment, runs)

    baseline, small, *_ = map(statistics.median, times.values())
    print(f"{machine()}\n\n{'':26}{'median ms':>10}{'quartiles':>14}{'ratio':>7}")
    for name, each in times.items():
        low, median, high = statistics.quantiles(each)
        print(f"{name:26}{median:10.1f}{f'{low:.1f}-{high:.1f}':>14}{median / baseline:7.2f}")
    return int(small > TARGET * baseline)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    sys.exit(asyncio.run(main(parser.parse_args().runs)))

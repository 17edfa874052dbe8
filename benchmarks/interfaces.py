"""One case of each kind of interface, each beside the least that such a thing could cost.

python -m benchmarks.interfaces [--rounds 6] [--actions 10000]
"""

import argparse
import asyncio
import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.harness.api import each
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.server import serve
from benchmarks.report import machine
from vigil.client import Gate

Work = Callable[[], object]  # It raises, or returns something false, unless it succeeded.

RUNS_PER_ROUND = 10
VIGIL = str(Path(sys.executable).with_name("vigil"))
POLICY = {"rules": [{"id": "work", "when": 'tool in ["Bash", "Write"]', "then": "pass"}]}
SMALL = {"tool": "Bash", "args": {"command": "git status"}}
LARGE = {
    "tool": "Write",
    "args": {"file_path": "/repo/a.py", "content": 'print("a line here")\n' * (1_000_000 // 21)},
}


def cases(
    link: http.client.HTTPConnection, gate: Gate, url: str, agent_key: str, admin_key: str
) -> dict[str, dict[str, Work]]:
    """Groups of cases. The first of each group is the floor for the others."""
    link.request("POST", "/console/sign-in", f"key={admin_key}")
    with link.getresponse() as signed_in:
        signed_in.read()
        cookie = signed_in.headers["Set-Cookie"].partition(";")[0]
    as_agent = {"Authorization": f"Bearer {agent_key}", "Content-Type": "application/json"}
    env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    env["VIGIL_URL"] = url

    def get(path: str) -> bool:
        link.request("GET", path, headers={"Cookie": cookie})
        answer = link.getresponse()
        return bool(answer.read()) and answer.status == 200

    def post(call: object) -> bool:
        link.request("POST", "/actions", json.dumps(call), as_agent)
        return b'"allowed":true' in link.getresponse().read()

    def process(*command: str, stdin: bytes = b"", **settings: str) -> Work:
        run = partial(subprocess.run, env=env | settings, stdout=subprocess.DEVNULL, check=True)
        return partial(run, command, input=stdin)

    def hook_input(call: dict[str, object]) -> bytes:
        event = {"hook_event_name": "PreToolUse", "session_id": "benchmark", "cwd": "/repo"}
        return json.dumps({**event, "tool_name": call["tool"], "tool_input": call["args"]}).encode()

    def hook(call: dict[str, object]) -> Work:
        return process(VIGIL, "hook", stdin=hook_input(call), VIGIL_AGENT_KEY=agent_key)

    def http_hook() -> bool:
        link.request("POST", "/hooks/claude-code", hook_input(SMALL), as_agent)
        return link.getresponse().read() == b"{}"

    return {
        "Requests": {
            "GET /healthz": partial(get, "/healthz"),
            "API route: POST /actions": partial(post, SMALL),
            "HTTP hook: a shell command": http_hook,
            "Console page: /console/actions": partial(get, "/console/actions"),
        },
        "Processes": {
            "A Python that imports http.client and json": process(
                sys.executable, "-c", "import http.client, json"
            ),
            "Command: vigil agents list": process(VIGIL, "agents", "list", VIGIL_API_KEY=admin_key),
            "Hook: a shell command": hook(SMALL),
            "Hook: a 1 MB file": hook(LARGE),
        },
        "Calls from Python": {
            "POST /actions with http.client": partial(post, SMALL),
            "Adapter: Gate.guard": partial(
                gate.guard("Bash")(lambda command: True), command="git status"
            ),
        },
    }


def time_round(
    url: str, agent_key: str, admin_key: str, times: dict[str, dict[str, list[float]]]
) -> None:
    """Adds each case's times in ms. The cases take turns, so that noise hits them all alike."""
    link = http.client.HTTPConnection(urlsplit(url).netloc)
    with closing(link), Gate(url, agent_key) as gate:
        for group, named in cases(link, gate, url, agent_key, admin_key).items():
            link.close()  # It may have been idle for longer than the server keeps a connection.
            for run in range(1 + RUNS_PER_ROUND):
                for name, work in named.items():
                    began = time.perf_counter()
                    if not work():
                        raise BenchmarkError(f"{name} did not succeed")
                    if run:  # The first run connects and writes bytecode.
                        times[group][name].append(1000 * (time.perf_counter() - began))


async def main(rounds: int, actions: int) -> None:
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with serve() as server:
        await server.api.call("PUT", "/policy", POLICY)
        earlier = await server.agent("earlier")
        await each(earlier.call("POST", "/actions", SMALL) for _ in range(actions))
        for number in range(rounds):
            # A new agent for each round keeps the large calls within what one key may store.
            agent = await server.agent(f"coder-{number}")
            await asyncio.to_thread(time_round, server.urls[0], agent.key, server.api.key, times)

    print(machine())
    for group, named in times.items():
        print(f"\n{group:44}{'median ms':>10}{'quartiles':>16}{'÷ first':>9}")
        floor = statistics.median(next(iter(named.values())))
        for name, runs in named.items():
            low, median, high = statistics.quantiles(runs)
            print(f"{name:44}{median:10.2f}{f'{low:.2f}-{high:.2f}':>16}{median / floor:9.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help=f"of {RUNS_PER_ROUND} runs each")
    parser.add_argument("--actions", type=int, default=10_000, help="the history's length")
    options = parser.parse_args()
    asyncio.run(main(options.rounds, options.actions))

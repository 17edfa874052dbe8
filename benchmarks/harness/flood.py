"""A hostile agent, in a process of its own. It ignores every refusal, and stops by itself.

python -m benchmarks.harness.flood PORT KIND SECONDS, with the agent's key in FLOOD_KEY
"""

import asyncio
import json
import os
import resource
import signal
import sys
from collections import Counter
from contextlib import suppress

import uvloop

from benchmarks.harness.load import Request, connections
from benchmarks.harness.processes import LOOPBACK, BenchmarkError

POLICY = {
    "default": "hold",
    "rules": [
        {"id": "reads", "when": 'tool == "read" && !args.path.contains("..")', "then": "pass"},
        {"id": "writes", "when": 'tool == "write"', "then": "pass"},
        {
            "id": "cubic",
            "when": 'tool == "sum" && args.l.all(x, args.l.all(y, args.l.all(z, x + y + z > 0)))',
            "then": "pass",
        },
    ],
}
_SIZE = 2_000_000
_NESTED = b"[" * 50 + b"]" * 50
# Each kind has its number of connections and the body that they all send.
KINDS = {
    "large": (100, b'{"tool":"write","args":{"text":"%b"}}' % (b"x" * _SIZE)),
    "nested": (
        40,
        b'{"tool":"import","wait":60,"args":{"rows":[%b]}}' % b",".join([_NESTED] * (_SIZE // 101)),
    ),
    "costly": (40, json.dumps({"tool": "sum", "args": {"l": [1] * 400}}).encode()),
    "waiting": (1100, b'{"tool":"pay","args":{},"wait":60}'),
}


async def flood(port: int, key: str, kinds: list[str], seconds: float) -> Counter[int]:
    statuses: Counter[int] = Counter()

    async def repeat(request: bytes) -> None:
        while True:
            with suppress(BenchmarkError, OSError):
                async with connections([f"http://{LOOPBACK}:{port}"], 1) as [connection]:
                    while True:
                        statuses[(await connection.send(request)).status] += 1
            await asyncio.sleep(0.05)

    with suppress(TimeoutError):
        async with asyncio.timeout(seconds) as deadline, asyncio.TaskGroup() as tasks:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, deadline.reschedule, 0)
            for count, body in map(KINDS.__getitem__, kinds):
                request = bytes(Request("POST", "/actions", key, body))
                for _ in range(count):
                    tasks.create_task(repeat(request))
            print("started", flush=True)
    return statuses


if __name__ == "__main__":
    port, kinds, seconds = sys.argv[1:]
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4096, most_files), most_files))
    os.nice(10)  # A real one would not share the server's processors.
    got = uvloop.run(flood(int(port), os.environ["FLOOD_KEY"], kinds.split("+"), float(seconds)))
    print(json.dumps(got))

"""The process that judges costly calls, where running out of time or memory harms nobody else.

A request is a line with two lengths, a policy's document and a call. An answer is a line of JSON.
"""

import resource
import signal
import sys
from contextlib import suppress
from functools import lru_cache

from vigil import jsontext
from vigil.gate.policy.cel.runtime import AMPLE
from vigil.gate.policy.loading import Loader
from vigil.gate.policy.model import Call
from vigil.gate.policy.rules import Policy

MAX_MEMORY = 1 << 30


@lru_cache(maxsize=4)
def _policy(document: bytes) -> Policy:
    steps = Loader(document).steps()
    try:
        while True:
            next(steps)
    except StopIteration as finished:
        policy: Policy = finished.value
        return policy


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    while lengths := requests.readline():
        document, body = (requests.read(int(length)) for length in lengths.split())
        policy = _policy(document)
        agent_id, tool, args, context, bii = jsontext.parse(body)
        # The signal ends the process, even inside native code and after its parent has gone.
        signal.setitimer(signal.ITIMER_PROF, AMPLE.seconds + 1)
        verdict, _ = policy.decide(Call(agent_id, tool, args, context), float(bii), AMPLE)
        signal.setitimer(signal.ITIMER_PROF, 0)
        answers.write(jsontext.encode(verdict) + b"\n")
        answers.flush()


if __name__ == "__main__":
    main()

"""The process that does costly jobs, where running out of time or memory harms nobody else.

A job is a function and its arguments. Its answer is the result, or the refusal that it raised.
Each travels as a line with its length, followed by that many bytes of pickle.
"""

import gc
import os
import pickle
import resource
import sys
from contextlib import suppress

from vigil.errors import Refusal

MAX_MEMORY = 1 << 30


def main() -> None:
    os.nice(5)  # The server comes first when processors are short.
    gc.set_threshold(1_000_000)  # Parsed JSON has no cycles, and walking it would double the time.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    jobs, answers = sys.stdin.buffer, sys.stdout.buffer
    while length := jobs.readline():
        function, arguments = pickle.loads(jobs.read(int(length)))
        try:
            answer = pickle.dumps(function(*arguments))
        except Refusal as refusal:
            answer = pickle.dumps(refusal)
        answers.writelines([b"%d\n" % len(answer), answer])
        answers.flush()


if __name__ == "__main__":
    main()

"""Imports VIGIL once, then forks a `vigil serve` on request: a restart costs no imports.

Its standard input is a socket. A request is the command's arguments, with a pipe for its output,
and the answer is its process id. When the socket closes, all that it started is killed.
"""

import json
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module

from tests.faults.breaks import BREAKS
from vigil.cli import main
from vigil.server.routes import api_routes


def serve_requests(requests):
    while True:
        message, pipes, _, _ = socket.recv_fds(requests, 4096, 1)
        if not message:
            return
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if (pid := os.fork()) == 0:
            become_vigil(json.loads(message), pipes[0])
        os.close(pipes[0])
        requests.send(b"%d" % pid)


def become_vigil(arguments, output):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout = sys.stderr = os.fdopen(output, "w", buffering=1)
    sys.argv = ["vigil", *arguments]
    try:
        main()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    for module in ("vigil.cli.commands.serve", "vigil.server.process", "vigil.db.postgres"):
        with suppress(ImportError):
            import_module(module)
    api_routes()
    for name in sys.argv[1:]:
        BREAKS[name]()
    try:
        serve_requests(socket.socket(fileno=0))
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)

"""`vigil serve` processes that can be killed, frozen and started again."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

from tests.faults.journal import Promise

_ROOT = Path(__file__).parents[2]
_KEPT_LOG_LINES = 40


class Launcher:
    def __init__(self, variables, breaks):
        inherited = {name: value for name, value in os.environ.items() if "VIGIL_" not in name}
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.faults.launcher", *breaks],
                stdin=theirs,
                cwd=_ROOT,
                env=inherited | variables,
                start_new_session=True,
            )
        self.pid = self._process.pid

    def launch(self, arguments):
        """Returns the process id, and a pipe with its output."""
        output, theirs = os.pipe()
        socket.send_fds(self._requests, [json.dumps(arguments).encode()], [theirs])
        os.close(theirs)
        return int(self._requests.recv(32)), os.fdopen(output, "rb")

    def close(self):
        self._requests.close()
        self._process.wait()


class Node:
    def __init__(self, launcher, arguments, report):
        self.url = None  # while it should be sent requests
        self.pid = None
        self.in_flight = 0
        self.acknowledged = 0  # writes, since it last started
        self._launcher = launcher
        self._arguments = arguments
        self._report = report
        self._killed = False

    async def start(self):
        """False if it exits instead of serving."""
        loop = asyncio.get_running_loop()
        self.pid, pipe = self._launcher.launch(self._arguments)
        self._handle = os.pidfd_open(self.pid)  # unlike an id, it never names another process
        self._killed, self.acknowledged = False, 0
        serving, self._exited = loop.create_future(), loop.create_future()
        loop.add_reader(self._handle, self._note_exit, serving)
        lines = asyncio.StreamReader()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), pipe)
        self._reading = asyncio.create_task(self._read_log(lines, serving))
        return await serving

    def kill(self):
        """Strikes at once, and returns something to await its end with."""
        if self.pid is None:
            return asyncio.sleep(0)
        self._killed, self.url = True, None
        signal.pidfd_send_signal(self._handle, signal.SIGKILL)
        return asyncio.shield(self._exited)

    def freeze(self):
        signal.pidfd_send_signal(self._handle, signal.SIGSTOP)
        self._frozen_url, self.url = self.url, None

    def thaw(self):
        signal.pidfd_send_signal(self._handle, signal.SIGCONT)
        self.url = self._frozen_url

    def _note_exit(self, serving):
        asyncio.get_running_loop().remove_reader(self._handle)
        os.close(self._handle)
        if serving.done():
            self._report.expect(self._killed, Promise.RECOVERS, "a node exited by itself")
        else:
            serving.set_result(False)
        self.url = self.pid = None
        self._exited.set_result(None)

    async def _read_log(self, lines, serving):
        logs = self._report.logs
        async for raw in lines:
            line = raw.decode(errors="replace").rstrip()
            if not serving.done() and (found := re.search(r"serving on (http://[\d.:]+)", line)):
                self.url = found[1]
                serving.set_result(True)
                continue
            if re.search("disk is full|No space left", line):
                self._report.figures["writes that met a full disk"] += 1
            routine = re.search("level=(info|warning)", line)
            if not routine and line[-60:] not in (old[-60:] for old in logs[-3:]):
                logs.append(line)
                del logs[:-_KEPT_LOG_LINES]

"""The demo's receiver. It verifies each delivery, as yours should."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue
from typing import Any

from vigil.signing import verify


class Receiver(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/vigil"
        self.secret = ""
        self.down = False
        self.listening = True
        self.answered: SimpleQueue[tuple[int, dict[str, Any]]] = SimpleQueue()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, signature: str | None, body: bytes) -> int:
        if not verify(self.secret, signature, body):
            return 401
        status = 503 if self.down else 204
        if self.listening:
            self.answered.put((status, json.loads(body)))
        return status


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.answer(self.headers["X-VIGIL-Signature"], body))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass

"""A real HTTP receiver on loopback."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import eventually


@dataclass
class Received:
    path: str
    headers: Message
    body: bytes
    client_port: int

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Set `answer` to a status, to `(status, headers, body)`, or to a function that is given the
    request and returns either. It runs on the request's own thread, so it may block."""

    request_queue_size = 1024

    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = 200
        self.closing = threading.Event()  # what a hanging answer waits for
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def wait_for(self, count):
        eventually(lambda: len(self.requests) >= count)
        return list(self.requests)

    def handle_error(self, request, client_address):
        """A sender that hangs up is part of many tests."""

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Received(self.path, self.headers, body, self.client_address[1])
        answer = self.server.answer
        self.server.requests.append(request)
        answer = answer(request) if callable(answer) else answer
        status, headers, reply = answer if isinstance(answer, tuple) else (answer, {}, b"")
        self.send_response(status)
        for name, value in {"Content-Length": len(reply), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass

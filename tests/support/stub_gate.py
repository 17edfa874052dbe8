"""A loopback server that misbehaves in VIGIL's place."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

HANG = "hang"
DROP = "drop"
ALLOWED = (200, {"action_id": 1, "allowed": True, "gate_status": "pass"})
DENIED = (200, {"action_id": 1, "allowed": False, "gate_status": "deny"})
HELD = (200, {"action_id": 1, "allowed": False, "gate_status": "hold", "review": "pending"})
AGENT_KEY = (200, {"scopes": ["agent"], "agent_id": "bot"})


def too_many(retry_after):
    error = {"code": "too_many_requests", "message": "too many requests in flight"}
    return 429, {"error": error}, {"Retry-After": retry_after}


@contextmanager
def refusing_url():
    """A URL whose port is reserved, so that nothing else listens on it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@contextmanager
def stub_gate(*replies, tls=None, key=AGENT_KEY, unread=()):
    """Give the replies in turn, the last for ever.

    A reply is `(status, body[, headers])`, HANG, DROP, or a function from the request to one.
    The `unread` replies come first, each before the request's body is read, and then a hang-up.
    """
    stub = SimpleNamespace(requests=[], connections=[], asked=threading.Event())
    ended = threading.Event()
    unread = list(unread)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def setup(self):
            super().setup()
            stub.connections.append(self.connection)

        def choose(self, body):
            if self.path == "/keys/self":
                return key
            request = SimpleNamespace(path=self.path, headers=self.headers, body=body)
            request.time = time.monotonic()
            stub.requests.append(request)
            stub.asked.set()
            reply = replies[min(len(stub.requests), len(replies)) - 1]
            return reply(request) if callable(reply) else reply

        def answer(self):
            if unread and self.command == "POST":
                reply, self.close_connection = unread.pop(0), True
            else:
                reply = self.choose(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            if reply == HANG:
                ended.wait()
            if reply in (HANG, DROP):
                self.close_connection = True
                return
            status, body, headers = (*reply, {})[:3]
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(OSError):
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)
            if self.close_connection and reply[0] == 429:
                time.sleep(0.1)  # The hang-up resets the connection, which can discard the reply.

        do_GET = do_POST = do_PUT = answer

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        stub.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield stub
        finally:
            ended.set()
            server.shutdown()

"""What surrounds the server in these tests. All of it stays on loopback."""

import asyncio
import socket
import socketserver
import ssl
import threading
from datetime import datetime

from aiohttp.abc import AbstractResolver

from tests.support.receiver import Receiver
from tests.support.waiting import eventually

HANGS = "hangs"


class Names(dict, AbstractResolver):
    """A resolver that knows only what the test puts in it: a name's addresses, or HANGS."""

    async def resolve(self, host, port=0, family=socket.AF_INET):
        if host not in self:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        if self[host] == HANGS:
            await asyncio.Event().wait()
        return [{"hostname": host, "host": address, "port": port} for address in self[host]]

    async def close(self):
        pass


class RawServer(socketserver.ThreadingTCPServer):
    """Hands each connection's socket to `serve`, for behaviour that is not quite HTTP."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, serve):
        super().__init__(("127.0.0.1", 0), lambda connection, *_: serve(connection))
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A sender that hangs up is part of many tests."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def read_request(connection):
    """The whole of one request, or nothing if the sender hung up."""
    with connection.makefile("rb") as stream:
        lines = list(iter(lambda: stream.readline().rstrip(b"\r\n"), b""))
        sizes = [line[15:] for line in lines if line.lower().startswith(b"content-length:")]
        return lines and b"\r\n".join([*lines, b"", stream.read(int(sizes[0]) if sizes else 0)])


def tls_receiver(authority, name="127.0.0.1", **certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name, **certificate).configure_cert(context)
    return Receiver(context)


def pem(authority):
    return authority.cert_pem.bytes().decode()


def path(webhook, rest=""):
    return f"/webhooks/{webhook['id']}{rest}"


def ping(vigil, url, **fields):
    return vigil.post(path(vigil.webhook(url, ["ping"], **fields), "/test"))


def attempted(vigil, webhook, attempts=1):
    """The webhook's newest delivery, once that many attempts are on record."""

    def newest():
        found = vigil.deliveries(webhook)
        return found and found[0]["attempts"] >= attempts and found[0]

    return eventually(newest)


def settled(vigil, webhook):
    def quiet():
        view = vigil.get(path(webhook))
        return not view["pending"] and not view["replaying"] and view

    return eventually(quiet)


def publish_many(vigil, count, event="gate.alert", agent_id="assistant"):
    """Returns their event ids."""
    one = {"event": event, "data": {"agent_id": agent_id}}
    sizes = [min(1000, count - done) for done in range(0, count, 1000)]
    return [made["event_id"] for size in sizes for made in vigil.post("/events", [one] * size)]


def event_ids(requests):
    return sorted(request.json["data"]["event_id"] for request in requests)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Turnstile:
    """A receiver's `answer` that holds each request until the test lets it through."""

    def __init__(self, status=200):
        self.status = status
        self._passes = threading.Semaphore(0)

    def __call__(self, _request):
        self._passes.acquire(timeout=60)
        return self.status

    def let_through(self, count=10**6):
        self._passes.release(count)


def event_names(requests):
    return [request.headers["X-VIGIL-Event"] for request in requests]


def alter(vigil, sql, *params):
    """Changes the database behind the server's back."""
    vigil.call(vigil.services.db.write, lambda tx: tx.run(sql, *params))

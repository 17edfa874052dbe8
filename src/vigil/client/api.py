"""VIGIL's HTTP API over the standard library, which is quick to import."""

import json
import select
import time
from collections.abc import Iterator, Mapping
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ssl import SSLEOFError
from typing import Any, Self
from urllib.parse import quote, urlencode

from vigil.client.address import Address
from vigil.client.errors import ApiError, Unreachable
from vigil.client.patience import TOO_MANY_REQUESTS, pause_or_give_up
from vigil.client.reply import Reply, accept

LARGEST_PAGE = 1000


def segment(value: object) -> str:
    """Make a user's value one part of a path: `f"/agents/{segment(agent_id)}"`."""
    return quote(str(value), safe="", errors="surrogateescape")


class Api:
    """Keeps its connections open, and can be shared by threads. It follows no redirect."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        key_variable: str = "VIGIL_API_KEY",
        timeout: float = 30,
    ) -> None:
        self._idle: list[HTTPConnection] = []
        self.address = Address(url, key, key_variable)
        self.url = self.address.url
        self.timeout = timeout

    def get(self, path: str, **query: object) -> Any:
        return self.json("GET", path, query=query)

    def post(self, path: str, body: object = None) -> Any:
        return self.json("POST", path, {} if body is None else body)

    def put(self, path: str, body: object) -> Any:
        return self.json("PUT", path, body)

    def patch(self, path: str, body: object) -> Any:
        return self.json("PATCH", path, body)

    def delete(self, path: str) -> Any:
        return self.json("DELETE", path)

    def text(self, path: str, **query: object) -> str:
        return self.request("GET", path, query=query).decode(errors="replace")

    def items(self, path: str, *, limit: int | None = None, **query: object) -> Iterator[Any]:
        """Yield a list's items, at most `limit`, fetching each page only when it is needed."""
        while limit is None or limit > 0:
            page = self.get(path, **query, limit=min(limit or LARGEST_PAGE, LARGEST_PAGE))
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            query["cursor"] = page["next_cursor"]
            if limit is not None:
                limit -= len(page["items"])

    def json(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        """`request`, with the reply parsed; None if it is empty."""
        reply = self.request(method, path, body, **options)
        try:
            return json.loads(reply) if reply else None
        except ValueError:
            raise ApiError(f"{self.url} did not answer with JSON. Check VIGIL_URL") from None

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> bytes:
        """Send `body`, bytes as they are and all else as JSON, and return a 2xx reply's body.

        A 429 means that nothing happened, so the request is repeated for up to `timeout` seconds.
        """
        if given := {name: value for name, value in (query or {}).items() if value is not None}:
            path += "?" + urlencode(given, errors="surrogateescape")
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        timeout = timeout or self.timeout
        deadline = time.monotonic() + timeout
        while True:
            try:
                return self.send_once(method, path, payload, headers or {}, timeout).body
            except ApiError as error:
                if error.status != TOO_MANY_REQUESTS:
                    raise
                time.sleep(pause_or_give_up(error, deadline - time.monotonic()))

    def send_once(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> Reply:
        all_headers = {**self.address.headers, **headers}
        connection = None
        sent_whole = True
        try:
            connection = self._connection(timeout)
            if not connection.sock:
                connection.connect()
            try:
                connection.request(method, self.address.prefix + path, body, all_headers)
            except (ConnectionError, SSLEOFError):
                # A server may refuse and hang up before it has read the body. Its answer says why.
                sent_whole = False
            response = connection.getresponse()
            reply = response.read()
        except BaseException as error:
            if connection:
                connection.close()
            if isinstance(error, OSError | HTTPException | UnicodeError):
                raise Unreachable.because(self.url, error) from error
            raise
        # After these answers the server may hang up unannounced, just as the next request leaves.
        if not sent_whole or response.status in (408, TOO_MANY_REQUESTS):
            connection.close()
        if connection.sock:
            self._idle.append(connection)
        return accept(self.url, response.status, reply, response.getheader("Retry-After", ""))

    def _connection(self, timeout: float) -> HTTPConnection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                kind = HTTPSConnection if self.address.secure else HTTPConnection
                return kind(self.address.host, self.address.port, timeout=timeout)
            # An idle connection has something to read only when the server has closed it.
            poll = select.poll()
            poll.register(connection.sock, select.POLLIN)
            if not poll.poll(0):
                connection.sock.settimeout(timeout)
                return connection
            connection.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    __del__ = close

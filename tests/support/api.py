"""Plain HTTP requests to a VIGIL server, as any user's program would make them."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from functools import partialmethod
from urllib.parse import urlsplit


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def message(self):
        return self.json["error"]["message"]


class Api:
    """`request` returns any reply. `get`, `post` and the rest insist on a 2xx, and parse it."""

    def __init__(self, url, key):
        self.url = url
        self.key = key

    def request(self, method, path, body=None, headers=None):
        if body is not None and not isinstance(body, bytes):
            body = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        authorization = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=90)) as client:
            client.request(method, path, body, authorization | (headers or {}))
            response = client.getresponse()
            return Reply(response.status, response.headers, response.read())

    def _succeed(self, method, path, body=None, headers=None):
        reply = self.request(method, path, body, headers)
        assert 200 <= reply.status < 300, (reply.status, reply.body)
        return reply.json

    get = partialmethod(_succeed, "GET")
    post = partialmethod(_succeed, "POST")
    put = partialmethod(_succeed, "PUT")
    patch = partialmethod(_succeed, "PATCH")
    delete = partialmethod(_succeed, "DELETE")

    def items(self, path):
        """Every item of a list, page after page."""
        found, cursor = [], ""
        while True:
            page = self.get(f"{path}{'&' if '?' in path else '?'}{cursor}")
            found += page["items"]
            if page["next_cursor"] is None:
                return found
            cursor = f"cursor={page['next_cursor']}"

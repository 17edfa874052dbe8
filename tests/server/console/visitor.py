"""The console over plain HTTP, for what needs no browser."""

import html
import re
from http.cookies import SimpleCookie
from urllib.parse import urlencode

from tests.support.api import Api

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'&lt;"


class Visitor:
    """Keeps cookies, and follows no redirect unless asked."""

    def __init__(self, url):
        self.url = url
        self.cookies = {}

    def request(self, method, path, body=None, headers=None):
        jar = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        reply = Api(self.url, None).request(method, path, body, {"Cookie": jar, **(headers or {})})
        for line in reply.headers.get_all("Set-Cookie", []):
            [(name, cookie)] = SimpleCookie(line).items()
            self.cookies[name] = cookie.value
        return reply

    def get(self, path):
        return self.request("GET", path)

    def read(self, path):
        reply = self.get(path)
        assert reply.status == 200, (path, reply.status, words(reply))
        return words(reply)

    def post(self, path, headers=None, /, **fields):
        return self.request("POST", path, urlencode(fields, doseq=True), headers)

    def submit(self, path, **fields):
        """Sends a form as a page would, and returns the page that results."""
        reply = self.post(path, csrf=self.csrf, **fields)
        return self.get(reply.headers["Location"]) if reply.status == 303 else reply

    def sign_in(self, key):
        assert self.post("/console/sign-in", key=key).status == 303
        return self

    @property
    def csrf(self):
        return re.search(r'name="csrf" value="(\w+)"', self.get("/console").body.decode())[1]

    @property
    def signed_in(self):
        return self.get("/console").status == 200


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", reply.body.decode())).split())


def secret_in(reply):
    return re.search(r'id="secret">([^<]+)', reply.body.decode())[1]


def hold(vigil, args=None, *, agent_id="assistant", tool="send_money", **fields):
    """Makes a call, which is held unless a policy says otherwise, and returns its page's path."""
    call = {"tool": tool, "args": args or {"amount": 5}, **fields}
    return page_of(vigil.agent(agent_id).post("/actions", call))


def page_of(decision):
    return f"/console/actions/{decision['action_id']}"


def action_at(vigil, path):
    return vigil.get(path.removeprefix("/console"))

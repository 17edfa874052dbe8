"""A small OpenID provider that a test can make misbehave. It asks nobody for a password."""

import base64
import hashlib
import json
import secrets
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

from vigil.times import SECOND

CLIENT_ID, CLIENT_SECRET = "vigil", "a secret: only for tests"


def new_key(kid=None):
    return ECKey.generate_key("P-256", {"kid": kid or secrets.token_hex(4)})


def encoded(value):
    raw = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


class MockProvider:
    """Each code and refresh token works once. A second use of the latter is noted in `reused`."""

    def __init__(self, clock, tls=None):
        self.clock = clock
        self.accounts = {}  # claims, by subject
        self.key = new_key()
        self.sign = lambda claims: jwt.encode(
            {"alg": "ES256", "kid": self.key.kid}, claims, self.key
        )
        self.changed_claims = {}
        self.changed_metadata = {}
        self.changed_userinfo = {}
        self.gives_refresh_tokens = True
        self.claims_in_token = True
        self.failing = set()  # paths that answer 503
        self.answering = threading.Event()  # While it is clear, requests hang.
        self.answering.set()
        self.requests = Counter()
        self.reused = []
        self.refresh_tokens = {}  # their subjects, or None once used
        self._codes, self._access_tokens = {}, {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def add(self, subject, *groups, **claims):
        """Returns the handle."""
        account = {"email": f"{subject}@example.com", "email_verified": True, "groups": groups}
        self.accounts[subject] = account | claims
        return self.accounts[subject]["email"]

    def authorize(self, url, subject):
        """Stands for the provider's login page. Returns the path that it sends the browser to."""
        assert url.startswith(f"{self.url}/authorize?")
        asked = dict(parse_qsl(urlsplit(url).query))
        assert (asked["response_type"], asked["client_id"]) == ("code", CLIENT_ID)
        assert asked["code_challenge_method"] == "S256"
        code = secrets.token_urlsafe(16)
        self._codes[code] = subject, asked
        answer = urlencode({"code": code, "state": asked["state"], "iss": self.url})
        return f"{urlsplit(asked['redirect_uri']).path}?{answer}"

    def answer(self, path, form, authorization):
        self.requests[path] += 1
        self.answering.wait()
        if path in self.failing:
            return 503, {"error": "temporarily_unavailable"}
        if path == "/token":
            return self._token(form, authorization)
        if path == "/userinfo":
            subject = self._access_tokens[authorization.removeprefix("Bearer ")]
            return 200, {"sub": subject, **self.accounts[subject], **self.changed_userinfo}
        if path == "/keys":
            return 200, {"keys": [self.key.as_dict(private=False)]}
        return 200, {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "userinfo_endpoint": f"{self.url}/userinfo",
            "jwks_uri": f"{self.url}/keys",
            "scopes_supported": ["openid", "email", "groups", "offline_access"],
            **self.changed_metadata,
        }

    def _token(self, form, authorization):
        basic = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        client = [form.get("client_id"), form.get("client_secret")]
        if [CLIENT_ID, CLIENT_SECRET] not in (client, [*map(unquote, basic.split(":"))]):
            return 401, {"error": "invalid_client"}
        subject, claims = self._redeem(form) if "code" in form else (self._refresh(form), {})
        if subject not in self.accounts:
            return 400, {"error": "invalid_grant"}
        now = self.clock.now() // SECOND
        claims |= {"iss": self.url, "sub": subject, "aud": CLIENT_ID, "iat": now, "exp": now + 3600}
        claims |= self.accounts[subject] if self.claims_in_token else {}
        claims = {k: v for k, v in (claims | self.changed_claims).items() if v is not None}
        tokens = {"access_token": secrets.token_hex(16), "id_token": self.sign(claims)}
        self._access_tokens[tokens["access_token"]] = subject
        if self.gives_refresh_tokens:
            tokens["refresh_token"] = secrets.token_hex(16)
            self.refresh_tokens[tokens["refresh_token"]] = subject
        return 200, {"token_type": "Bearer", **tokens}

    def _redeem(self, form):
        subject, asked = self._codes.pop(form["code"], (None, {}))
        challenge = encoded(hashlib.sha256(form["code_verifier"].encode()).digest())
        sent = {"code_challenge": challenge, "redirect_uri": form["redirect_uri"]}
        return (subject, {"nonce": asked["nonce"]}) if sent.items() <= asked.items() else (None, {})

    def _refresh(self, form):
        token = form["refresh_token"]
        subject, self.refresh_tokens[token] = self.refresh_tokens.get(token), None
        if subject is None:
            self.reused.append(token)
        return subject


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
        authorization = self.headers["Authorization"] or ""
        status, answer = self.server.provider.answer(self.path, form, authorization)
        body = json.dumps(answer).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # VIGIL stopped waiting.

    do_POST = do_GET

    def log_message(self, *args):
        pass

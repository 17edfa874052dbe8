"""A server with the mock provider, and people who sign in to it over plain HTTP."""

import json
from urllib.parse import urlencode

from tests.server.console.visitor import Visitor, secret_in
from tests.server.sso.mock_provider import CLIENT_ID, CLIENT_SECRET
from tests.support.api import Api
from tests.support.waiting import eventually
from vigil.server.sso.settings import ProviderSettings


def map_group(org, name, *scopes):
    return org.put(f"/groups?{urlencode({'name': name})}", {"scopes": scopes})


def entries(org, prefix):
    """The ledger's entries whose kind starts with `prefix`, oldest first."""
    found = [json.loads(item["entry"]) for item in org.items("/ledger")]
    return [entry for entry in reversed(found) if entry["kind"].startswith(prefix)]


class SingleSignOn:
    """The groups `admins`, `reviewers` and `readers` are mapped to the scopes that they suggest."""

    def __init__(self, start_vigil, provider, **changes):
        self.provider = provider
        given = {"issuer": provider.url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        settings = ProviderSettings(**given | changes)
        self.add_node = lambda: start_vigil(clock=provider.clock, provider=settings)
        self.vigil = self.add_node()
        for group, scope in {"admins": "admin", "reviewers": "review", "readers": "read"}.items():
            map_group(self.vigil, group, scope)

    def begin(self, subject, wanted="/console", visitor=None):
        """Returns the browser, and the path that the provider sends it back to."""
        visitor = visitor or Visitor(self.vigil.url)
        started = visitor.get(f"/console/sso/start?{urlencode({'next': wanted})}")
        return visitor, self.provider.authorize(started.headers["Location"], subject)

    def attempt(self, subject, wanted="/console"):
        """Returns the browser, and VIGIL's answer when it comes back from the provider."""
        visitor, callback = self.begin(subject, wanted)
        return visitor, visitor.get(callback)

    def sign_in(self, subject, *groups):
        """With `groups`, it first gives the provider such an account."""
        if groups:
            self.provider.add(subject, *groups)
        visitor, reply = self.attempt(subject)
        assert reply.headers["Location"] == "/console", reply.body
        return visitor

    def key_made_by(self, visitor, name, *scopes, agent_id=""):
        page = visitor.submit("/console/keys/new", name=name, scopes=scopes, agent_id=agent_id)
        return Api(self.vigil.url, secret_in(page))

    def person(self, subject):
        handle = f"{subject}@example.com"
        return next(one for one in self.vigil.items("/people") if one["handle"] == handle)

    def finish_checks(self):
        """If the clock moved during a check, its claim would run out."""
        eventually(lambda: not self.vigil.services.checks.running)

    def next_check(self, subject):
        """Moves the clock by a minute, and waits until the org has the provider's answer."""

        def last_answer():
            person = self.person(subject)
            return person["confirmed_until"], person["status"] == "dropped"

        self.finish_checks()
        before = last_answer()
        self.vigil.advance("1m")
        eventually(lambda: last_answer() != before)

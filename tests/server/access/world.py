"""An org with one of everything, and a principal of each kind.

Each thing has a mark in its name, by which a reply shows that it has told of that thing.
"""

from itertools import count

from tests.server.console.visitor import Visitor
from tests.server.sso.signing_in import map_group
from tests.support.api import Api
from tests.support.waiting import eventually
from vigil.server.console.sessions import csrf_token

MEMBER = "member@example.com"
POLICY = {
    "default": "hold",
    "rules": [
        {
            "id": "named",
            "when": "tool == 'named_call' || tool == 'for_finance'",
            "then": "hold",
            "review": {"by": ["finance"]},
        },
        {
            "id": "unnamed",
            "when": "tool == 'unnamed_call' || tool == 'for_legal'",
            "then": "hold",
            "review": {"by": ["legal"]},
        },
        {"id": "grantable", "when": "tool == 'grantable'", "then": "hold", "grant": "args.text"},
    ],
}
TEAM_POLICY = {"agents": ["team-*"], "mode": "shadow"}


class World:
    """In an address, `{name}` is one of its attributes. Those named `new_…` are made each time."""

    def __init__(self, sso, receiver):
        vigil = self.vigil = sso.vigil
        self.receiver, self._numbers = receiver.url, count()
        map_group(vigil, "finance", "member")
        vigil.put("/policy?name=org_policy", POLICY)
        vigil.put("/policy?name=team_policy", TEAM_POLICY)
        self._webhook = vigil.webhook(receiver.url, ["gate.alert"], description="org_webhook")
        self.webhook = self._webhook["id"]
        self._own = vigil.new_key("agent", name="key_own", agent_id="own_agent", person=MEMBER)
        self._others = vigil.new_key(
            "agent", name="key_others", agent_id="others_agent", person="other_person"
        )
        self._payer = vigil.agent("named_agent")
        self._approver = vigil.new_key("review", person="approver", groups=["finance"])
        self.own = self._call(self._own, "own_call", "own_args")
        self.named = self._call(self._payer, "named_call", "named_args")
        self.unnamed = self._call(self._payer, "unnamed_call", "unnamed_args")
        self.others = self._call(self._others, "others_call", "others_args")
        self._grant(self._own, "own_grant")
        self._grant(self._others, "others_grant")
        self.delivery = self.new_delivery
        self._release(self._call(vigil.agent("spare"), "plain"))
        vigil.new_key("read", person="spare")
        self._meet_principals(sso)

    def __getitem__(self, name):
        return getattr(self, name)

    def csrf(self, name):
        return csrf_token(self.vigil.services, self.browsers[name].cookies.get("vigil_session", ""))

    def _meet_principals(self, sso):
        vigil = self.vigil
        self.keys = {
            "nobody": Api(vigil.url, None),
            **{scope: vigil.new_key(scope) for scope in ("read", "publish", "review", "admin")},
            "member": vigil.new_key("member", person=MEMBER, groups=["finance"]),
            "read+member": vigil.new_key("read", "member", person=MEMBER, groups=["finance"]),
            "agent": self._own,
            "any-agent": vigil.agent("*"),
            "policy": vigil.new_key("policy", policies=["team_policy"], agents=["team-*"]),
            "expired": vigil.new_key("admin", expires_at="20s"),
            "other-org": vigil.new_org("other"),
        }
        self.browsers = {name: Visitor(vigil.url) for name in self.keys}
        for name, browser in self.browsers.items():
            browser.post("/console/sign-in", key=self.keys[name].key or "")
        self.keys["expired"].get("/keys/self")  # The node now has it cached.
        assert self.browsers["expired"].signed_in
        vigil.advance("20s")
        for name, group in {"member": "finance", "review": "reviewers", "admin": "admins"}.items():
            self.browsers[f"signed-in-{name}"] = sso.sign_in(name, group)

    def _call(self, agent, tool, text=None):
        call = {"tool": tool, "args": {"text": text or self.new_name}}
        return agent.post("/actions", call | {"context": {"conversation_id": "chat"}})["action_id"]

    def _grant(self, agent, text=None):
        action = self._call(agent, "grantable", text)
        self.vigil.post(f"/actions/{action}/review", {"outcome": "released", "grant": "1h"})
        return self.vigil.get(f"/grants?action_id={action}")["items"][0]["id"]

    def _release(self, action):
        self._approver.post(f"/actions/{action}/review", {"outcome": "released"})
        return action

    def _key(self, person):
        new = {"name": self.new_name, "scopes": ["read"], "person": person}
        return self.vigil.post("/keys", new)["id"]

    new_name = property(lambda self: f"new-{next(self._numbers)}")
    new_own_hold = property(lambda self: self._call(self._own, "plain"))
    new_named_hold = property(lambda self: self._call(self._payer, "for_finance"))
    new_unnamed_hold = property(lambda self: self._call(self._payer, "for_legal"))
    new_named_release = property(lambda self: self._release(self.new_named_hold))
    new_others_release = property(lambda self: self._release(self._call(self._others, "plain")))
    new_own_grant = property(lambda self: self._grant(self._own))
    new_others_grant = property(lambda self: self._grant(self._others))
    new_own_key = property(lambda self: self._key(MEMBER))
    new_others_key = property(lambda self: self._key("spare"))
    new_webhook = property(lambda self: self.vigil.webhook(self.receiver, ["ping"])["id"])
    new_group = property(lambda self: map_group(self.vigil, self.new_name, "read")["name"])

    @property
    def new_delivery(self):
        self.vigil.publish(agent_id="others_agent")
        eventually(lambda: not self.vigil.get(f"/webhooks/{self.webhook}")["pending"])
        return self.vigil.deliveries(self._webhook)[0]["id"]

    @property
    def new_team_policy(self):
        self.vigil.put("/policy?name=team_policy", TEAM_POLICY)
        return "team_policy"

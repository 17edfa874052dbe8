"""What someone loses, how soon, and what comes back."""

import pytest

from tests.server.console.visitor import Visitor, page_of, words
from tests.server.sso.signing_in import entries, map_group
from tests.support import grants
from tests.support.api import Api
from tests.support.waiting import eventually
from vigil.errors import Forbidden
from vigil.server.console.sessions import key_of_session
from vigil.server.sso import access

HANDLE = "lead@example.com"
COMMENT = "gh pr comment 1"


class Lead:
    """An admin who has signed in, made keys, and given a grant."""

    def __init__(self, sso):
        self.vigil = vigil = sso.vigil
        vigil.put("/policy", grants.POLICY)
        self.visitor = sso.sign_in("lead", "admins", "finance")
        self.admin_key = sso.key_made_by(self.visitor, "script", "admin")
        made = self.admin_key.post(
            "/keys", {"name": "a", "scopes": ["agent"], "agent_id": "laptop"}
        )
        self.agent_key = Api(vigil.url, made["key"])
        named = vigil.post("/keys", {"name": "b", "scopes": ["read"], "person": HANDLE.upper()})
        self.named_key = Api(vigil.url, named["key"])
        self.other_agent = vigil.agent()
        page = page_of(grants.submit(self.other_agent, COMMENT))
        self.visitor.submit(f"{page}/review", outcome="released", grant="1h")
        grants.submit(self.other_agent, COMMENT)
        assert self.working() == {"session", "read", "publish", "call", "named", "grant"}

    def working(self, url=None):
        def succeeds(key, method, path, body=None):
            status = Api(url or key.url, key.key).request(method, path, body).status
            assert status < 300 or status == 401
            return status < 300

        self.visitor.url = url or self.vigil.url
        event = {"event": "gate.alert", "data": {"agent_id": "laptop"}}
        tried = {
            "session": self.visitor.signed_in,
            "call": succeeds(self.agent_key, "POST", "/actions", grants.shell_call("ls")),
            "publish": succeeds(self.admin_key, "POST", "/events", event),
            "read": succeeds(self.admin_key, "GET", "/keys"),
            "named": succeeds(self.named_key, "GET", "/agents"),
            "grant": bool(self.vigil.items("/grants")),
        }
        return {name for name, worked in tried.items() if worked}

    def refusal(self):
        return self.agent_key.request("POST", "/actions", grants.shell_call("ls")).message


@pytest.fixture
def lead(sso):
    return Lead(sso)


def test_disabling_stops_everything_at_once_and_enabling_brings_back_only_keys(sso, vigil, lead):
    for _ in range(2):
        assert vigil.post(f"/people/{HANDLE.upper()}/disable")["status"] == "disabled"
    assert lead.working() == set()
    assert "an admin has disabled 'lead@example.com'" in lead.refusal()
    assert grants.submit(lead.other_agent, COMMENT)["gate_status"] == "hold"
    assert "an admin has disabled" in words(sso.attempt("lead")[1])
    suspended = {key["name"]: key["made_by"] for key in vigil.items("/keys") if key["suspended"]}
    assert suspended == {"script": HANDLE, "a": "script", "b": "admin"}

    assert vigil.post(f"/people/{HANDLE}/enable")["status"] == "active"
    assert lead.working() == {"read", "publish", "call", "named"}
    assert sso.sign_in("lead").signed_in
    changes = entries(vigil, "person.disabled") + entries(vigil, "person.enabled")
    assert [(one["by"], one["person"]) for one in changes] == [("admin", HANDLE)] * 2
    assert len(entries(vigil, "grants.ended")) == 1
    assert vigil.request("POST", "/people/nobody/disable").status == 404


def test_someone_whom_the_provider_drops_loses_everything_at_the_next_check(sso, provider, lead):
    del provider.accounts["lead"]
    sso.next_check("lead")
    assert lead.working() == set()
    assert sso.person("lead")["status"] == "dropped" and "must sign in again" in lead.refusal()
    assert [one["person"] for one in entries(sso.vigil, "person.dropped")] == [HANDLE]

    sso.sign_in("lead", "admins")
    assert lead.working() == {"read", "publish", "call", "named"}


def test_keys_follow_their_makers_groups_with_no_session_open(sso, provider, lead):
    lead.visitor.submit("/console/sign-out")
    provider.add("lead", "reviewers", "finance")
    sso.next_check("lead")
    assert lead.working() == {"named"}
    assert "no longer has the scope that it takes to make this key" in lead.refusal()
    provider.add("lead", "finance")
    sso.next_check("lead")
    assert lead.working() == set() and sso.person("lead")["status"] == "unmapped"
    provider.add("lead", "admins")
    sso.next_check("lead")
    assert lead.working() == {"read", "publish", "call", "named"}
    assert provider.reused == []


def test_a_grant_outlasts_a_gained_group_but_not_a_lost_one(sso, provider, lead):
    provider.add("lead", "admins", "finance", "sales")
    sso.next_check("lead")
    assert "grant" in lead.working()
    provider.add("lead", "admins", "sales")
    sso.next_check("lead")
    assert lead.working() == {"session", "read", "publish", "call", "named"}


def test_a_change_of_the_mapping_acts_at_once(sso, vigil, lead):
    map_group(vigil, "admins", "read")
    assert lead.working() == {"session", "named"}
    assert lead.visitor.get("/console/webhooks/new").status == 403
    assert vigil.delete("/groups?name=admins") == {"name": "admins", "scopes": ["read"]}
    assert lead.working() == set()
    assert vigil.request("DELETE", "/groups?name=admins").status == 404
    assert vigil.request("PUT", "/groups?name=admins", {"scopes": ["agent"]}).status == 422
    assert [one["name"] for one in vigil.items("/groups?limit=1")] == ["readers", "reviewers"]
    assert [(one["kind"], one.get("scopes")) for one in entries(vigil, "group.")[-2:]] == [
        ("group.mapped", ["read"]),
        ("group.unmapped", None),
    ]


@pytest.mark.parametrize("failing", ["/token", "/keys"])
def test_a_long_outage_means_no_and_its_end_needs_nobody(sso, vigil, provider, lead, failing):
    everything, asked = lead.working(), provider.requests[failing]
    provider.failing = {failing}
    vigil.advance("14m")
    eventually(lambda: provider.requests[failing] > asked)
    sso.finish_checks()
    assert lead.working() == everything
    vigil.advance("1m")
    assert lead.working() == {"named"}
    assert sso.person("lead")["status"] == "unconfirmed" and "not confirmed" in lead.refusal()
    assert Visitor(vigil.url).sign_in(lead.named_key.key).signed_in

    eventually(lambda: provider.requests[failing] > asked + 1)
    sso.finish_checks()
    provider.failing = set()
    sso.next_check("lead")
    assert lead.working() == everything and provider.reused == []


def test_signing_out_during_an_outage_holds_when_it_ends(sso, vigil, provider):
    provider.gives_refresh_tokens = False
    leaving, staying = sso.sign_in("lead", "admins"), sso.sign_in("lead")
    csrf, copied = leaving.csrf, dict(leaving.cookies)
    vigil.advance("15m")
    assert leaving.post("/console/sign-out", csrf=csrf).status == 303
    refused = staying.post("/console/sign-out", csrf="wrong")

    sso.sign_in("lead")
    leaving.cookies = copied
    assert (leaving.signed_in, staying.signed_in, refused.status) == (False, True, 403)


@pytest.mark.one_engine
def test_without_a_refresh_token_a_sign_in_counts_for_the_stated_time(sso, vigil, provider):
    provider.gives_refresh_tokens = False
    lead = Lead(sso)
    vigil.advance("14m")
    assert "call" in lead.working()
    vigil.advance("1m")
    assert lead.working() == {"named"}
    sso.sign_in("lead")
    assert "call" in lead.working()


@pytest.mark.one_engine
def test_a_refresh_that_is_about_someone_else_confirms_nobody(sso, vigil, provider, lead, caplog):
    provider.changed_claims = {"sub": "another"}
    vigil.advance("15m")
    eventually(lambda: "a person could not be confirmed" in caplog.text)
    assert lead.working() == {"named"}


@pytest.mark.one_engine
def test_a_late_refusal_of_an_old_token_does_not_undo_a_new_sign_in(sso, vigil, provider, lead):
    answer, signed_in_again = provider.answer, []

    def refuse_after_a_sign_in(path, form, authorization):
        if "refresh_token" not in form or signed_in_again:
            return answer(path, form, authorization)
        signed_in_again.append(sso.sign_in("lead"))
        return 400, {"error": "invalid_grant"}

    provider.answer = refuse_after_a_sign_in
    sso.next_check("lead")
    sso.next_check("lead")
    assert sso.person("lead")["status"] == "active" and "grant" in lead.working()


def test_a_request_that_waited_is_judged_by_what_its_person_has_now(sso, vigil, provider, lead):
    db = vigil.services.db
    caller = vigil.call(db.read, key_of_session, lead.visitor.cookies["vigil_session"])
    provider.add("lead", "reviewers")
    sso.next_check("lead")
    with pytest.raises(Forbidden, match="have just changed"):
        vigil.call(db.write, access.map_group, caller, "reviewers", ["admin"])


def test_a_person_whom_only_a_key_names_can_be_disabled(vigil):
    new = {"name": "phone", "scopes": ["review"], "person": "On-call", "groups": ["finance"]}
    key = Api(vigil.url, vigil.post("/keys", new)["key"])
    assert key.get("/keys/self")["groups"] == ["finance"]
    assert [(one["handle"], one["status"]) for one in vigil.items("/people")] == [
        ("On-call", "active")
    ]
    visitor = Visitor(vigil.url).sign_in(key.key)
    vigil.post("/people/on-call/disable")
    assert key.request("GET", "/actions").status == 401
    vigil.post("/people/on-call/enable")
    assert key.request("GET", "/actions").status == 200 and not visitor.signed_in
    assert vigil.new_org("other").request("POST", "/people/on-call/disable").status == 404
    for wrong in ({"name": "on-call"}, {"name": "other", "groups": ["finance"]}):
        assert vigil.request("POST", "/keys", {"scopes": ["read"], **wrong}).status in (409, 422)


@pytest.mark.postgres_only
def test_nodes_share_the_checks_and_all_see_a_loss(sso, vigil, provider, lead):
    others = [sso.add_node(), sso.add_node()]
    for number in range(20):
        sso.sign_in(f"reviewer-{number}", "reviewers")
    asked = provider.requests["/token"]
    for _ in range(2):
        before = max(one["confirmed_until"] for one in vigil.items("/people"))
        vigil.advance("1m")
        eventually(lambda b=before: all(p["confirmed_until"] > b for p in vigil.items("/people")))
    assert (provider.requests["/token"] - asked, provider.reused) == (2 * 21, [])

    assert all("call" in lead.working(node.url) for node in others)
    del provider.accounts["lead"]
    sso.next_check("lead")
    assert [lead.working(node.url) for node in others] == [set(), set()]

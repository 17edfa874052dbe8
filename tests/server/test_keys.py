import pytest

from tests.support.api import Api

EVENT = {"event": "gate.alert", "data": {"agent_id": "assistant"}}
CALL = {"tool": "read", "args": {}}
BOUND = {"policies": ["team"], "agents": ["team-*"]}
PROBES = {
    "read": ("GET", "/events", None),
    "publish": ("POST", "/events", EVENT),
    "agent": ("POST", "/actions", CALL),
}


@pytest.mark.parametrize("key", [None, "wrong", "é" * 30])
def test_a_missing_or_unknown_key_is_401(vigil, key):
    assert {Api(vigil.url, key).request(*probe).status for probe in PROBES.values()} == {401}


@pytest.mark.parametrize("next_body", [None, b"not json"])
@pytest.mark.parametrize("scope", ["publish", "agent", "read"])
def test_a_revoked_key_fails_from_its_next_request(vigil, scope, next_body):
    api = vigil.agent() if scope == "agent" else vigil.new_key(scope)
    method, path, body = PROBES[scope]
    assert api.request(method, path, body).status < 300
    revoked = vigil.delete(f"/keys/{api.get('/keys/self')['id']}")

    assert revoked["revoked_at"]
    assert api.request(method, path, next_body or body).status == 401


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"name": "admin", "scopes": ["read"]}, 409, "name"),
        ({"name": "vigil:timeout", "scopes": ["review"]}, 422, "name"),
        ({"name": "a", "scopes": ["agent", "review"], "agent_id": "a"}, 422, "scopes"),
        ({"name": "a", "scopes": ["agent"]}, 422, "agent_id"),
        ({"name": "a", "scopes": ["read"], "agent_id": "a"}, 422, "agent_id"),
        ({"name": "a", "scopes": ["policy", "read"], **BOUND}, 422, "scopes"),
        ({"name": "a", "scopes": ["policy"], "policies": ["a"]}, 422, "agents"),
        ({"name": "a", "scopes": ["policy"], "agents": ["a"]}, 422, "policies"),
        ({"name": "a", "scopes": ["policy"], **BOUND, "agents": []}, 422, "agents"),
        ({"name": "a", "scopes": ["policy"], **BOUND, "policies": ["*"]}, 422, "policies"),
        ({"name": "a", "scopes": ["policy"], **BOUND, "agents": ["team-?"]}, 422, "agents"),
        ({"name": "a", "scopes": ["policy"], **BOUND, "agents": ["team-[!a]"]}, 422, "agents"),
        ({"name": "a", "scopes": ["admin"], **BOUND}, 422, "policies"),
        ({"name": "a", "scopes": ["agent"], "agent_id": "*", "person": "a"}, 422, "person"),
        ({"name": "a", "scopes": ["member"]}, 422, "person"),
        ({"name": "a", "scopes": ["root"]}, 422, "scopes"),
        ({"name": "a\x00", "scopes": ["read"]}, 422, "name"),
    ],
)
def test_a_bad_key_is_refused_by_field(vigil, body, status, field):
    reply = vigil.request("POST", "/keys", body)

    assert reply.status == status and field in reply.message


def test_an_agent_has_one_owner(vigil):
    first = vigil.new_key("agent", agent_id="bot", person="first").get("/keys/self")
    taken = {"name": "taken", "scopes": ["agent"], "agent_id": "bot", "person": "second"}
    vigil.agent("bot")
    vigil.new_key("agent", agent_id="other-bot", person="second")
    vigil.new_org("other").post("/keys", taken)
    rotated = vigil.post("/keys", taken | {"name": "rotated", "person": "first"})

    for key in (first, rotated):
        assert key["person"] == "first"
        assert vigil.request("POST", "/keys", taken).status == 409
        vigil.delete(f"/keys/{key['id']}")
    assert vigil.post("/keys", taken)["person"] == "second"


def test_another_orgs_events_and_digests_stay_there(vigil, receiver):
    other, webhook = vigil.new_org("other"), vigil.webhook(receiver.url)
    digest = vigil.put("/policy", "default: pass")["policy_digest"]
    other.publish()

    assert other.request("GET", f"/policy?digest={digest}").status == 404
    assert vigil.deliveries(webhook) == []


@pytest.mark.one_engine
def test_a_path_that_was_stored_as_the_first_key_opens_nothing(start_vigil):
    path = "file:/run/secrets/admin-key"
    vigil = start_vigil(admin_key=path)
    assert Api(vigil.url, path).request("GET", "/keys").status == 401

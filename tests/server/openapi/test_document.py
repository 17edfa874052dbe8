import pytest
from jsonschema import Draft202012Validator

from tests.support.api import Api
from tests.support.waiting import eventually
from vigil.events.names import EVENT_NAMES
from vigil.server.routes import api_routes
from vigil.webhooks.formats import FORMATS

pytestmark = pytest.mark.one_engine

POLICY = """
rules:
  - {id: noted, when: 'tool == "noted"', then: alert}
  - {id: denied, when: 'tool == "denied"', then: deny}
"""


@pytest.fixture
def document(vigil):
    return Api(vigil.url, None).get("/openapi.json")


def validator(document, schema):
    schema = {**schema, "components": document["components"]}
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def test_it_is_valid_openapi(document):
    schemathesis = pytest.importorskip("schemathesis", reason="schemathesis is not installed")
    schemathesis.openapi.from_dict(document).validate()


def test_every_route_is_described_under_a_name_of_its_own(document):
    operations = [document["paths"][route.path][route.method.lower()] for route in api_routes()]
    assert all(operation["summary"] for operation in operations)
    assert len({operation["operationId"] for operation in operations}) == len(operations)


def test_the_scopes_that_it_lists_are_the_ones_that_work(vigil, document):
    grants = {"review": {"read"}, "admin": {"read", "review", "publish"}}
    keys = {scope: vigil.new_key(scope) for scope in ("read", "publish", "review", "admin")}
    keys["agent"] = vigil.agent()
    keys["policy"] = vigil.new_key("policy", policies=["default"], agents=["*"])
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            listed = {scope for choice in operation["security"] for scope in choice["key"]}
            for scope, key in keys.items():
                enough = not listed or listed & {scope, *grants.get(scope, ())}
                status = key.request(method.upper(), path, "{}" if method != "get" else None).status
                assert (status != 403) == bool(enough), (method, path, scope)


def test_real_deliveries_of_every_event_in_every_format_match(vigil, document, receiver):
    for name in FORMATS:
        webhook = vigil.webhook(f"{receiver.url}/{name}", EVENT_NAMES, format=name, token="a" * 32)
        vigil.post(f"/webhooks/{webhook['id']}/rotate", {"grace": "1m"})
        vigil.post(f"/webhooks/{webhook['id']}/test")
    cause_every_event(vigil, receiver)

    def seen():
        return {(sent.path[1:], sent.headers["X-VIGIL-Event"]) for sent in receiver.requests}

    eventually(lambda: seen() >= {(name, event) for name in FORMATS for event in EVENT_NAMES})
    assert list(document["webhooks"]) == list(EVENT_NAMES)
    for sent in [sent for sent in receiver.requests if sent.path != "/failing"]:
        operation = document["webhooks"][sent.headers["X-VIGIL-Event"]]["post"]
        for header in operation["parameters"]:
            validator(document, header["schema"]).validate(sent.headers[header["name"]])
        shapes = operation["requestBody"]["content"][sent.headers["Content-Type"]]["schema"]
        fits = [validator(document, shape).is_valid(sent.json) for shape in shapes["anyOf"]]
        assert fits == [sent.path == f"/{name}" for name in FORMATS], sent.body


def cause_every_event(vigil, receiver):
    receiver.answer = lambda sent: 500 if sent.path == "/failing" else 200
    failing = vigil.webhook(f"{receiver.url}/failing")
    vigil.put("/policy", POLICY)
    agent = vigil.agent()
    for tool in ("noted", "denied"):
        agent.post("/actions", {"tool": tool, "args": {}})
    for outcome in ("released", "rejected", "escalated"):
        held = agent.post("/actions", {"tool": outcome, "args": {}})
        vigil.post(f"/actions/{held['action_id']}/review", {"outcome": outcome})
    vigil.post("/agents/assistant/collapse")
    vigil.publish("gate.hold", action_id="theirs", ticket=7)
    vigil.publish("review.released")
    vigil.publish("review.escalated", action_id="theirs")  # The collapse ended the other one.
    eventually(lambda: vigil.get(f"/webhooks/{failing['id']}")["failing_since"])
    vigil.advance("6m")

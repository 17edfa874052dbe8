"""A little of everything that VIGIL stores, and a way to read it all back."""

from dataclasses import dataclass

from tests.support.api import Api
from tests.support.waiting import eventually
from vigil import verify

POLICY = """
hold_timeout: 30d
rules:
  - {id: reads, when: tool == "read", then: pass}
  - {id: noted, when: tool == "note", then: alert}
  - {id: rogue, when: tool == "escape", then: collapse}
"""
RELEASED = {"tool": "pay", "args": {"to": "₹ \0", "id": 2**70}}


@dataclass
class History:
    agent_key: str
    webhook_id: int
    secret: str


def make_history(vigil, receiver):
    """Leaves an unused release, an open hold, a collapsed agent and waiting deliveries."""
    vigil.put("/policy", POLICY)
    agent, webhook = vigil.agent(), vigil.webhook(receiver.url, token="receiver-token")
    path = f"/webhooks/{webhook['id']}"
    agent.post("/actions", {"tool": "read", "args": {}, "context": {"cwd": "/repo"}})
    agent.post("/actions", {"tool": "note", "args": {}})
    vigil.agent("rogue").post("/actions", {"tool": "escape", "args": {}})
    eventually(lambda: vigil.get(path)["pending"] == 0)
    receiver.answer = (500, {}, b"down")
    held = agent.post("/actions", RELEASED)
    vigil.post(f"/actions/{held['action_id']}/review", {"outcome": "released", "note": "Fine."})
    agent.post("/actions", {"tool": "mail", "args": {}})
    event = {"event": "gate.alert", "data": {"agent_id": "own", "reason": "\0"}}
    vigil.post("/events", event, {"Idempotency-Key": "first"})
    eventually(lambda: all(one["attempts"] for one in vigil.deliveries(webhook)))
    return History(agent.key, webhook["id"], webhook["secret"])


def read_lists(vigil, paths):
    """Leaves out each last use, which a background job may store at any moment."""
    return {
        path: [{k: v for k, v in item.items() if k != "last_used_at"} for item in vigil.items(path)]
        for path in paths
    }


def read_back(vigil, history):
    deliveries = vigil.items(f"/webhooks/{history.webhook_id}/deliveries")
    lists = ["/ledger", "/events", "/actions", "/keys", "/webhooks", "/policy/versions"]
    return {
        **read_lists(vigil, lists),
        "deliveries": [vigil.get(f"/deliveries/{one['id']}") for one in deliveries],
        "marks": [vigil.get(f"/agents/{name}")["entries"] for name in ("assistant", "rogue")],
        "policy": vigil.get("/policy"),
        "checkpoint": vigil.request("GET", "/ledger/checkpoint").body.decode(),
    }


def assert_work_goes_on(vigil, history, receiver):
    """The waiting deliveries arrive under their old secret, and the release is good once."""
    path = f"/webhooks/{history.webhook_id}"
    waiting = {one["id"] for one in vigil.items(f"{path}/deliveries?status=pending")}
    receiver.answer, receiver.requests = 200, []
    vigil.advance("2m")
    arrived = receiver.wait_for(len(waiting))

    assert len(waiting) == 4 and {one.json["id"] for one in arrived} == waiting
    for request in arrived:
        signature = request.headers["X-VIGIL-Signature"]
        assert verify(history.secret, signature, request.body, tolerance=10**10)
        assert request.headers["Authorization"] == "Bearer receiver-token"
    agent = Api(vigil.url, history.agent_key)
    assert [agent.post("/actions", RELEASED)["allowed"] for _ in range(2)] == [True, False]
    assert vigil.get("/agents/rogue")["state"] == "collapsed"

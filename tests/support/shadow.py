"""Short ways to run a policy in shadow mode, and to read what it said."""

from contextlib import contextmanager
from unittest import mock

from tests.support.waiting import eventually
from vigil.gate.shadow.runner import ShadowRunner

PATIENCE = 120  # The process has a low priority, so it starts slowly on a busy machine.


def rule(name, when, then):
    return {"id": name, "when": when, "then": then}


def push(org, *rules, name="candidate", mode="shadow", default="pass", **fields):
    policy = {"mode": mode, "default": default, "rules": rules, **fields}
    return org.put(f"/policy?name={name}", policy)["policy_digest"]


def enforce(org, *rules, name="default", **fields):
    return push(org, *rules, name=name, mode="enforce", **fields)


def call(agent, tool="refund", *, fields={}, **args):  # noqa: B006
    return agent.post("/actions", {"tool": tool, "args": args, **fields})["action_id"]


def verdicts(org, action_id):
    """Waits until every shadow policy has got to the action."""
    path = f"/actions/{action_id}"
    eventually(lambda: not org.get(path)["shadow_pending"], PATIENCE)
    return org.get(path)["shadow"]


def said(org, *action_ids):
    return [one["gate_status"] for action_id in action_ids for one in verdicts(org, action_id)]


def report(org, query="", name="candidate"):
    path = f"/policy/shadow?name={name}&{query}"
    eventually(lambda: not org.get(path)["pending"], PATIENCE)
    return org.get(path)


@contextmanager
def paused():
    """No turn begins meanwhile, on any server in this process."""
    with mock.patch.object(ShadowRunner, "take_turns", mock.AsyncMock(return_value=False)):
        yield

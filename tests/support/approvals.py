"""A policy whose refunds need two people from finance, and short ways to use it."""

from tests.support.grants import review

POLICY = """\
default: pass
rules:
  - id: large-refund
    when: tool == "refund" && args.amount > 5000
    then: hold
    review: {by: [finance], approvals: 2}
"""


def person(org, handle, *groups, scope="review"):
    return org.new_key(scope, person=handle, groups=groups or None)


def refund(agent, amount=9000, **context):
    call = {"tool": "refund", "args": {"amount": amount}, "context": context}
    return agent.post("/actions", call)


def approve(api, held, **more):
    """The hold's state afterwards, or the status of the refusal."""
    reply = review(api, held, **more)
    return reply.json["review"] if reply.status == 200 else reply.status


def approval(api, held):
    return api.get(f"/actions/{held['action_id']}")["approval"]


def withdraw(api, held, **body):
    return api.request("POST", f"/actions/{held['action_id']}/withdraw", body or None)


def events(api, name):
    return [event["data"] for event in api.items(f"/events?event={name}")]

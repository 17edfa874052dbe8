"""A small policy with a budget, and short ways to spend it and to read it."""

import itertools
from decimal import Decimal

_numbers = itertools.count()


def budget(limit=5, then="deny", rules=(), **counter):
    """`counter` replaces fields of the counter `spent`, which a call to `peek` is held to show."""
    spent = {"when": 'tool == "pay"', "add": "args.amount", "per": "agent", "over": "24h"} | counter
    over_budget = f'tool == "pay" && counters.spent + args.amount > {limit}'
    return {
        "default": "pass",
        "counters": {"spent": {name: one for name, one in spent.items() if one is not None}},
        "rules": [
            {"id": "budget", "when": over_budget, "then": then},
            {"id": "peek", "when": 'tool == "peek" && counters.spent >= 0', "then": "hold"},
            *rules,
        ],
    }


def payment(amount, conversation="first", **args):
    context = {"conversation_id": conversation}
    return {"tool": "pay", "args": {"amount": amount, **args}, "context": context}


def pay(agent, amount, conversation="first", **args):
    return agent.post("/actions", payment(amount, conversation, **args))


def objections(api, held):
    return api.get(f"/actions/{held['action_id']}")["objections"]


def readings(api, held):
    """The counters that a hold's page shows, by name."""
    return {
        reading["name"]: Decimal(str(reading["value"]))
        for objection in objections(api, held)
        for reading in objection["counters"]
    }


def spent(api, agent, conversation="first", **args):
    peek = payment(0, conversation, number=next(_numbers), **args) | {"tool": "peek"}
    return readings(api, agent.post("/actions", peek))["spent"]

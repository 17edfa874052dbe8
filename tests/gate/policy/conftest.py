import json

import pytest

from vigil import jsontext
from vigil.gate.policy import Call, Evaluator


@pytest.fixture
async def evaluator():
    evaluator = Evaluator()
    yield evaluator
    await evaluator.close()


@pytest.fixture
def one_rule(evaluator):
    """The verdict of a policy with one rule, and `pass` as its default."""

    async def judge(when, args, then="alert", lists=None):
        rules = [{"id": "only", "when": when, "then": then}]
        source = json.dumps({"default": "pass", "lists": lists, "rules": rules})
        policy = await evaluator.load(source.encode())
        text = args if isinstance(args, str) else json.dumps(args)
        return await evaluator.judge(policy, Call("a", "t", jsontext.parse(text.encode()), {}), 1.0)

    return judge


@pytest.fixture
def decide(vigil):
    """Pushes a policy of (when, then) rules, and returns a function that submits a call."""

    def push(default, *rules, lists=None):
        rules = [{"id": f"r{n}", "when": w, "then": then} for n, (w, then) in enumerate(rules)]
        vigil.put("/policy", {"default": default, "lists": lists, "rules": rules})
        agent = vigil.agent()
        return lambda tool, **args: agent.post("/actions", {"tool": tool, "args": args})

    return push

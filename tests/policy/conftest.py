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

"""Loads policies and judges calls without holding up the event loop."""

import asyncio
from time import monotonic

from vigil.gate.policy.cel.runtime import BRIEF
from vigil.gate.policy.document import Example
from vigil.gate.policy.loading import Loader
from vigil.gate.policy.model import Call, Mistake, Verdict
from vigil.gate.policy.rules import Policy
from vigil.gate.policy.workers import Workers

_TURN_SECONDS = 0.005
_EXAMPLES_SECONDS = 30


class Evaluator:
    def __init__(self) -> None:
        self._workers = Workers()

    async def load(self, source: bytes, *, run_examples: bool = True) -> Policy:
        """Raises Invalid. A stored policy's examples have passed, and need not be run again."""
        loader = Loader(source)
        policy = await _compile(loader)
        deadline = monotonic() + _EXAMPLES_SECONDS
        for at, example in enumerate(policy.fields.examples if run_examples else ()):
            await asyncio.sleep(0)
            problem = await self._try_example(policy, example)
            if monotonic() > deadline:
                problem = f"the examples take more than {_EXAMPLES_SECONDS} s to run"
            if problem:
                raise loader.refusal(Mistake(problem, "examples", at))
        return policy

    async def judge(self, policy: Policy, call: Call, bii: float) -> Verdict:
        verdict, complete = policy.decide(call, bii, BRIEF)
        if complete:
            return verdict
        # Without a worker's answer, the costly rule has failed, as `verdict` already says.
        return await self._workers.judge(policy, call, bii) or verdict

    async def close(self) -> None:
        await self._workers.close()

    async def _try_example(self, policy: Policy, example: Example) -> str | None:
        call = Call(example.agent_id, example.tool, example.args, example.context)
        verdict = await self.judge(policy, call, float(example.bii))
        if verdict.status == example.expect and example.rule in (None, verdict.rule):
            return None
        by_rule = f" by rule {example.rule[:64]!r}" if example.rule else ""
        return f"expected {example.expect}{by_rule}, got {verdict.status} ({verdict.reason})"


async def _compile(loader: Loader) -> Policy:
    steps = loader.steps()
    while True:
        turn_ends = monotonic() + _TURN_SECONDS
        try:
            while monotonic() < turn_ends:
                next(steps)
        except StopIteration as finished:
            policy: Policy = finished.value
            return policy
        await asyncio.sleep(0)

"""Loads policies and judges calls without holding up the event loop."""

import asyncio
from contextlib import suppress
from time import monotonic

from vigil.gate.policy.call_text import CallText, arguments_text, judge_briefly, judge_in_worker
from vigil.gate.policy.document import Example
from vigil.gate.policy.loading import Loader
from vigil.gate.policy.model import Call, Mistake, Verdict
from vigil.gate.policy.rules import NO_POLICY, Policy
from vigil.gate.policy.workers import TooCostly, Workers
from vigil.jsontext import is_dense
from vigil.limits import ProcessorShare

_TURN_SECONDS = 0.005
_EXAMPLES_SECONDS = 30


class Evaluator:
    def __init__(self) -> None:
        self.workers = Workers()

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
        """Judges a call that no agent is waiting on, such as a policy's example."""
        text = CallText(call.agent_id, call.tool, arguments_text(call.args, call.context))
        return await self.judge_text(policy, text, bii, ProcessorShare())

    async def judge_text(
        self, policy: Policy, call: CallText, bii: float, share: ProcessorShare
    ) -> Verdict:
        """Raises `Unavailable` for the server's own trouble, which must never become a verdict."""
        if policy is NO_POLICY:
            call = CallText(call.agent_id, call.tool, arguments_text({}, {}))
        job = (judge_in_worker, policy.document, call, bii)
        if is_dense(call.arguments):
            verdict, complete = await self.workers.run(share, *job, False)
        else:
            verdict, complete = await share.run(judge_briefly, policy, call, bii)
        if not complete:
            with suppress(TooCostly):  # Then the costly rule has failed, as `verdict` says.
                verdict, _ = await self.workers.run(share, *job, True)
        return verdict

    async def close(self) -> None:
        await self.workers.close()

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

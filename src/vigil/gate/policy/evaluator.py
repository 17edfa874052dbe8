"""Loads policies and judges calls without holding up the event loop."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from time import monotonic

from vigil.gate.policy.call_text import CallText, arguments_text, assess_briefly, assess_in_worker
from vigil.gate.policy.document import UNNAMED_AGENT, Example
from vigil.gate.policy.document.examples import calls_of, start_of
from vigil.gate.policy.loading import Loader
from vigil.gate.policy.model import Call, Mistake, Verdict, covers
from vigil.gate.policy.rules import NO_POLICY, Policy
from vigil.gate.policy.settling.assessment import Assessment
from vigil.gate.policy.settling.memory import MemoryCounters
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
        try:
            for at, example in enumerate(policy.fields.examples if run_examples else ()):
                await self._try_example(policy, example, deadline, "examples", at)
        except Mistake as mistake:
            raise loader.refusal(mistake) from None
        return policy

    async def judge(self, policy: Policy, call: Call, bii: float) -> Verdict | None:
        """The verdict while every counter is at zero, or None if the policy abstains."""
        assessment = await self.assess(policy, call, bii)
        return assessment.settle(MemoryCounters().values(assessment, 0))

    async def assess(self, policy: Policy, call: Call, bii: float) -> Assessment:
        """Assesses a call that no agent is waiting on, such as a policy's example."""
        arguments = arguments_text(call.args, call.context)
        text = CallText(call.agent_id, call.tool, arguments, call.now, call.owner)
        [assessment] = await self.assess_text([policy], text, bii, ProcessorShare())
        return assessment

    async def assess_text(
        self, policies: Sequence[Policy], call: CallText, bii: float, share: ProcessorShare
    ) -> list[Assessment]:
        """Raises `Unavailable` for the server's own trouble, which must never become a verdict."""
        if not policies or (len(policies) == 1 and policies[0] is NO_POLICY):
            call = CallText(call.agent_id, call.tool, arguments_text({}, {}))
        if is_dense(call.arguments):
            documents = [policy.document for policy in policies]
            attempts = await self.workers.run(share, assess_in_worker, documents, call, bii, False)
        else:
            attempts = await share.run(assess_briefly, policies, call, bii)
        if costly := [at for at, (_, complete) in enumerate(attempts) if not complete]:
            documents = [policies[at].document for at in costly]
            with suppress(TooCostly):  # Then the costly rules have failed, as `attempts` say.
                again = await self.workers.run(share, assess_in_worker, documents, call, bii, True)
                for at, attempt in zip(costly, again, strict=True):
                    attempts[at] = attempt
        return [assessment for assessment, _ in attempts]

    async def close(self) -> None:
        await self.workers.close()

    async def _try_example(
        self, policy: Policy, example: Example, deadline: float, *place: str | int
    ) -> None:
        initial = {name: Decimal(value) for name, value in example.counters.items()}
        counters = MemoryCounters(initial, start_of(example))
        for at, (step, call) in enumerate(calls_of(example)):
            await asyncio.sleep(0)
            if not would_cover(policy, call.agent_id):
                raise Mistake("its agent_id is not among the policy's agents", *place)
            assessment, now = await self.assess(policy, call, float(step.bii)), call.now or 0
            verdict = assessment.settle(counters.values(assessment, now))
            problem = _surprise(step, verdict)
            if monotonic() > deadline:
                problem = f"the examples take more than {_EXAMPLES_SECONDS} s to run"
            if problem:
                raise Mistake(problem, *place, *(("calls", at) if example.calls else ()))
            if step.expect in ("abstain", "pass", "alert", "ask"):
                counters.grow(assessment, now, asked=step.expect == "ask")


def would_cover(policy: Policy, agent_id: str) -> bool:
    """A call that is only tried out need not name its agent."""
    return agent_id == UNNAMED_AGENT or covers(policy.fields.agents, agent_id)


def _surprise(example: Example, verdict: Verdict | None) -> str | None:
    status, rule = (verdict.status, verdict.rule) if verdict else ("abstain", None)
    if status == example.expect and example.rule in (None, rule):
        return None
    by_rule = f" by rule {example.rule[:64]!r}" if example.rule else ""
    reason = verdict.reason if verdict else "no rule matched"
    return f"expected {example.expect}{by_rule}, got {status} ({reason})"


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

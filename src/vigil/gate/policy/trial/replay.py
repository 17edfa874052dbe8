"""Judges earlier calls under a new policy, oldest first, and works its counters out again.

Calls are assessed in whatever order they come, which lets go of their arguments. They are then
settled in order of time, as the gate's commits would have settled them.
"""

from collections import defaultdict
from collections.abc import Mapping
from heapq import heappop, heappush
from typing import Any

from msgspec import Struct

from vigil import jsontext
from vigil.errors import Invalid
from vigil.gate.policy.evaluator import Evaluator, would_cover
from vigil.gate.policy.model import STRICTNESS, Call, Status, Verdict
from vigil.gate.policy.rules import Policy
from vigil.gate.policy.settling.assessment import Assessment
from vigil.gate.policy.settling.combination import NO_DIGEST, Opinion, Ruling, combine
from vigil.gate.policy.settling.memory import MemoryCounters
from vigil.gate.policy.trial.records import Record, Records
from vigil.gate.policy.trial.report import Report
from vigil.times import Clock

_UNKNOWN_POLICIES = ""  # No real policy has this name.


class Trial(Struct):
    name: str
    policy: Policy
    # These are the policies that are enforced now, or None if no server was asked.
    in_force: Mapping[str, Policy] | None = None
    agent_id: str | None = None  # Other agents' calls only feed the counters.

    @property
    def policies(self) -> dict[str, Policy]:
        return {**(self.in_force or {}), self.name: self.policy}

    def concerns(self, agent_id: str) -> bool:
        """Whether the policy covers the agent, or the version that it would replace does."""
        versions = (self.policy, (self.in_force or {}).get(self.name, self.policy))
        return any(would_cover(version, agent_id) for version in versions)


class _AssessedCall(Struct):
    time: int
    action_id: int
    place: str
    agent_id: str
    tool: str
    was: Status | None
    could_ask: bool
    released_at: int | None
    assessments: dict[str, Assessment]


async def replay(trial: Trial, records: Records) -> dict[str, Any]:
    report, evaluator = Report(), Evaluator()
    try:
        calls = await _assess(trial, records, evaluator, report)
    finally:
        await evaluator.close()
    calls.sort(key=lambda call: (call.time, call.action_id))
    _settle(trial, calls, report)
    return {"policy_digest": trial.policy.digest, **report.summary()}


async def _assess(
    trial: Trial, records: Records, evaluator: Evaluator, report: Report
) -> list[_AssessedCall]:
    calls, policies = [], trial.policies
    timed = any(policy.reads_now or policy.fields.counters for policy in policies.values())
    now = Clock().now()  # A call without a time has that of the call before it.
    for place, data in records:
        if data is None:
            report.unreadable += 1
            continue
        try:
            record = jsontext.shape(data, Record)
            made_at, released_at = record.times() if timed else (None, None)
        except Invalid as error:
            raise Invalid(f"{place}: {error}") from None
        if not record.can_be_replayed:
            report.skipped += trial.agent_id in (None, record.agent_id)
            continue
        now = now if made_at is None else made_at
        agent_id, owner = record.agent_id, str(record.owner) if record.owner else None
        call = Call(agent_id, record.tool, record.args or {}, record.context or {}, now, owner)
        bii = 1.0 if record.bii_before is None else record.bii_before
        assessed = _AssessedCall(
            time=now,
            action_id=record.action_id or 0,
            place=place,
            agent_id=agent_id,
            tool=record.tool,
            was=record.verdict,
            could_ask=record.gate_status != "hold",
            released_at=released_at,
            assessments={
                name: await evaluator.assess(policy, call, bii)
                for name, policy in policies.items()
                if would_cover(policy, agent_id)
            },
        )
        calls.append(assessed)
    return calls


def _settle(trial: Trial, calls: list[_AssessedCall], report: Report) -> None:
    counters = _Counters(trial)
    releases: list[tuple[int, int]] = []  # This heap has each release's time, and its call's index.
    for at, call in enumerate(calls):
        while releases and releases[0][0] <= call.time:
            time, index = heappop(releases)
            if STRICTNESS[counters.judge(calls[index], time).verdict.status] < STRICTNESS["deny"]:
                counters.grow(calls[index], time, asked=False)
        ruling = counters.judge(call, call.time)
        status = ruling.verdict.status
        if status in ("pass", "alert") or (status == "ask" and call.could_ask):
            counters.grow(call, call.time, asked=status == "ask")
        elif status in ("ask", "hold") and call.released_at is not None:
            heappush(releases, (call.released_at, at))
        if trial.agent_id not in (None, call.agent_id):
            continue
        if trial.concerns(call.agent_id):
            report.add(call.place, call.tool, call.was, ruling)
        else:
            report.uncovered += 1


class _Counters:
    """The counters of every policy in a trial."""

    def __init__(self, trial: Trial) -> None:
        self._by_policy: defaultdict[str, MemoryCounters] = defaultdict(MemoryCounters)
        self._lone_baseline = trial.in_force is None and trial.policy.fields.default == "abstain"

    def judge(self, call: _AssessedCall, now: int) -> Ruling:
        opinions = [
            Opinion(name, each, each.settle(self._by_policy[name].values(each, now)))
            for name, each in call.assessments.items()
        ]
        if self._lone_baseline:  # What the call got before stands for the policies beside it.
            others = Assessment(NO_DIGEST, 0, False, ())
            verdict = Verdict(call.was or "pass", None, "")
            opinions.append(Opinion(_UNKNOWN_POLICIES, others, verdict))
        ruling = combine(call.tool, opinions)
        return ruling._replace(policy=ruling.policy or None)

    def grow(self, call: _AssessedCall, now: int, asked: bool) -> None:
        for name, assessment in call.assessments.items():
            self._by_policy[name].grow(assessment, now, asked)

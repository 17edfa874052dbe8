"""Commits decisions. The policies ran before the lock, so what they read is checked again."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vigil.db.tx import Tx
from vigil.errors import Conflict, TooManyRequests
from vigil.gate.agents.collapse import collapse, collapsed_digest
from vigil.gate.decisions.assessed import Assessed
from vigil.gate.decisions.case import Case
from vigil.gate.decisions.holding import Holding
from vigil.gate.decisions.org_policies import org_policies
from vigil.gate.decisions.submission import Decision, Outdated, Submission
from vigil.gate.policy import Ruling, Verdict
from vigil.gate.records.agent import Agent
from vigil.gate.records.counters import CounterRows, save_counters
from vigil.gate.records.shadow_notes import shadow_note
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.ledger.store import lock
from vigil.orgs.idempotency import Memory
from vigil.orgs.validity import Deadlines
from vigil.times import MINUTE

KEPT_OF_A_COLLAPSED_AGENT = 1024  # Larger arguments leave only their hash.


class _Remembered(Struct, array_like=True):
    collapses: int
    decision: Decision


def decide(
    tx: Tx, org_id: int, submissions: list[Submission]
) -> list[Decision | Outdated | Exception]:
    batch = _Batch(UnitOfWork(lock(tx, org_id)), submissions)
    answers = []
    for submission in submissions:
        answers.append(batch.answer(submission))
        if tx.full:
            break
    batch.save()
    return answers


class _Batch:
    def __init__(self, work: UnitOfWork, submissions: list[Submission]) -> None:
        self._work = work
        self._deadlines = work.head.cached(Deadlines)
        self._policies = work.head.cached(org_policies)
        self._memory = Memory(work.head, [submission.ticket for submission in submissions])
        self._holding = Holding(work, submissions)
        self._counters = CounterRows(
            work.tx,
            (
                tally
                for one in submissions
                if one.assessed
                for tally in one.assessed.tallies.values()
            ),
        )

    def answer(self, submission: Submission) -> Decision | Outdated | Exception:
        submission.new_counter_rows = 0
        if refusal := self._deadlines.refusal(self._work.tx, submission.key.id):
            return refusal
        agent = self._work.agents[submission.agent_id]
        if agent.collapsed_at is not None:
            return self._refuse_collapsed(submission, agent)
        try:
            if submission.ticket and (earlier := self._recall(submission, agent)):
                return earlier
        except Conflict as conflict:
            return conflict
        bii, policies = agent.score.bii(self._work.now), self._policies.of(agent.id)
        assessed = submission.assessed
        if not (
            assessed and assessed.bii in (None, bii) and assessed.policies.judges_like(policies)
        ):
            return Outdated(self._policies, bii)
        ruling, opinions = assessed.rule(self._counters, self._work.now)
        case = Case(self._work, submission, agent, ruling)
        if policies.shadow:
            case.shadow_note = shadow_note(
                policies.shadow,
                opinions,
                submission.can_ask,
                policies.owner,
                submission.tool_as_sent,
            )
        decision = self._decide(case)
        counted = bool(assessed.tallies) and self._count(submission, assessed, decision)
        if submission.ticket and (decision.allowed or counted):
            answer = msgspec.json.encode(_Remembered(agent.collapses, decision))
            self._memory.remember(submission.ticket, answer, MINUTE)
        return decision

    def save(self) -> None:
        self._work.save()
        save_counters(self._work.head, self._counters.changed())

    def _recall(self, submission: Submission, agent: Agent) -> Decision | None:
        if not (remembered := self._memory.recall(submission.ticket)):
            return None
        earlier = msgspec.json.decode(remembered, type=_Remembered)
        if earlier.collapses != agent.collapses:
            return None
        if earlier.decision.gate_status == "ask":
            if not submission.can_ask:
                raise Conflict("Idempotency-Key: it was used with `can_ask`; make a new one")
            if self._holding.has_hold(submission):  # A hold or a rejection beats any ask.
                return None
        return earlier.decision

    def _refuse_collapsed(self, submission: Submission, agent: Agent) -> Decision | Exception:
        problem = "the agent is collapsed until an admin restores it"
        if submission.retry_after:
            return TooManyRequests(problem, "collapsed", submission.retry_after)
        if len(submission.arguments.sealed or b"") > KEPT_OF_A_COLLAPSED_AGENT:
            submission = replace(submission, arguments=replace(submission.arguments, sealed=None))
        verdict = Verdict("collapse", None, f"{submission.tool}: {problem}.")
        ruling = Ruling(verdict, None, collapsed_digest(self._work.head), 0)
        return Case(self._work, submission, agent, ruling).record(verdict)

    def _decide(self, case: Case) -> Decision:
        verdict = case.ruling.verdict
        if verdict.status not in ("deny", "collapse"):
            return self._holding.decide(case)
        decision = case.record(verdict)
        if verdict.status == "collapse":
            collapse(self._work, case.agent)
        return decision

    def _count(self, submission: Submission, assessed: Assessed, decision: Decision) -> bool:
        """Counts a call that may now run. True if a counter grew."""
        asked = decision.gate_status == "ask"
        amounts = assessed.additions(asked=asked) if decision.allowed or asked else []
        for tally, amount in amounts:
            submission.new_counter_rows += not self._counters.has_row(tally)
            self._counters.add(tally, amount, self._work.now)
        self._work.tx.load += submission.new_counter_rows
        return bool(amounts)

"""Commits decisions. The policy ran before the org was locked, so what it read is checked again."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vigil.db.tx import Tx
from vigil.errors import Conflict, TooManyRequests
from vigil.gate.agents.collapse import collapse
from vigil.gate.policy import NO_POLICY, Policy, Status, Verdict
from vigil.gate.policy.model import Objection
from vigil.gate.records.agent import Agent
from vigil.gate.records.arguments import Arguments
from vigil.gate.records.grants import Grant, covering_grants, rejected_calls
from vigil.gate.records.hold import Hold, Review, encode_rules
from vigil.gate.records.policy_versions import current_digest
from vigil.gate.records.recording import record_decision
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.gate.reviews.expiry import expire
from vigil.ledger.store import lock
from vigil.orgs.idempotency import Memory, Ticket
from vigil.orgs.keys import Key, revoked_keys, unknown_key
from vigil.times import MINUTE, format_time

MAX_OPEN_HOLDS = 1000
KEPT_OF_A_COLLAPSED_AGENT = 1024  # Larger arguments leave only their hash.

_POLICY = "vigil:policy"


class Submission(Struct):
    key: Key
    agent_id: str
    tool: str
    fingerprint: bytes
    arguments: Arguments
    ticket: Ticket | None
    can_ask: bool
    policy: Policy = NO_POLICY
    bii: float = 1.0  # This is the score that the rules saw.
    verdict: Verdict | None = None  # A call is not judged while its agent seems to be collapsed.
    coverages: dict[Objection, bytes] = {}  # Each finds the grant that satisfies its objection.
    retry_after: int = 0  # If set, a collapsed agent has been refused too often to be recorded.
    awaited: int | None = None  # This is the hold that the request has been waiting on.


class Decision(Struct, gc=False):
    action_id: int
    allowed: bool
    gate_status: Status
    review: Review | None
    reason: str
    bii: float
    policy_digest: str
    ledger_seq: int
    expires_at: str | None


class Outdated(Struct):
    """The policy or the score has changed, so the call must be judged again."""

    digest: str
    bii: float


class _Allowed(Struct, array_like=True):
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
    batch.work.save()
    return answers


class _Batch:
    def __init__(self, work: UnitOfWork, submissions: list[Submission]) -> None:
        self.work = work
        self._revoked = work.head.cached(revoked_keys)
        self._digest = work.head.cached(current_digest)
        self._memory = Memory(work.head, [submission.ticket for submission in submissions])
        holds = work.load_calls({(one.agent_id, one.fingerprint) for one in submissions})
        self._holds = {hold.fingerprint: hold for hold in holds}
        coverages = (coverage for one in submissions for coverage in one.coverages.values())
        self._grants = covering_grants(work.tx, coverages)
        granted = (
            one.fingerprint
            for one in submissions
            if not self._grants.keys().isdisjoint(one.coverages.values())
        )
        self._rejected = rejected_calls(work.tx, granted)

    def answer(self, submission: Submission) -> Decision | Outdated | Exception:
        if submission.key.id in self._revoked:
            return unknown_key()
        agent = self.work.agents[submission.agent_id]
        if agent.collapsed_at is not None:
            return self._refuse_collapsed(submission, agent)
        try:
            remembered = self._memory.recall(submission.ticket)
        except Conflict as conflict:
            return conflict
        if remembered:
            earlier = msgspec.json.decode(remembered, type=_Allowed)
            if earlier.collapses == agent.collapses:
                return earlier.decision
        bii, policy = agent.score.bii(self.work.now), submission.policy
        outdated = policy.digest != self._digest or (policy.reads_bii and submission.bii != bii)
        if outdated or submission.verdict is None:
            return Outdated(self._digest, bii)
        decision = self._judge(submission, agent, submission.verdict)
        if decision.allowed and submission.ticket:
            answer = msgspec.json.encode(_Allowed(agent.collapses, decision))
            self._memory.remember(submission.ticket, answer, MINUTE)
        return decision

    def _refuse_collapsed(self, submission: Submission, agent: Agent) -> Decision | Exception:
        problem = "the agent is collapsed until an admin restores it"
        if submission.retry_after:
            return TooManyRequests(problem, "collapsed", submission.retry_after)
        sealed = submission.arguments.sealed
        kept = sealed if len(sealed or b"") <= KEPT_OF_A_COLLAPSED_AGENT else None
        arguments = replace(submission.arguments, sealed=kept, objections=None)
        submission = replace(submission, arguments=arguments)
        verdict = Verdict("collapse", None, f"{submission.tool}: {problem}.")
        return self._record(submission, agent, verdict)

    def _judge(self, submission: Submission, agent: Agent, verdict: Verdict) -> Decision:
        if verdict.status in ("deny", "collapse"):
            decision = self._record(submission, agent, verdict)
            if verdict.status == "collapse":
                collapse(self.work, agent)
            return decision
        if hold := self._hold_to_join(submission):
            if hold.review != "released":
                return self._answer_from(hold, agent, hold.ledger_seq)
            if allowed := self._use_release(submission, agent, hold, verdict):
                return allowed
        elif verdict.status in ("pass", "alert"):
            return self._record(submission, agent, verdict)
        elif grants := self._grants_for(submission, verdict.objections):
            return self._use_grants(submission, agent, verdict, grants)
        elif verdict.status == "ask" and submission.can_ask:
            return self._record(submission, agent, verdict)
        if agent.open_holds >= MAX_OPEN_HOLDS:
            reason = f"{submission.tool}: the agent already has {MAX_OPEN_HOLDS:,} open holds."
            return self._record(submission, agent, Verdict("deny", verdict.rule, reason))
        return self._open_hold(submission, agent, verdict)

    def _hold_to_join(self, submission: Submission) -> Hold | None:
        hold = self._holds.get(submission.fingerprint)
        if hold:
            expire(self.work, [hold])
        if submission.awaited is not None:
            # A waiter is told of its hold's time-out; it does not start a new one.
            for awaited in self.work.holds([submission.awaited]):
                if awaited.review == "rejected":
                    return awaited
        return hold if hold and hold.fingerprint else None

    def _grants_for(self, submission: Submission, objections: Sequence[Objection]) -> list[Grant]:
        """The grants that satisfy the objections, or none unless every one of them is satisfied."""
        found = [self._grants.get(submission.coverages.get(one, b"")) for one in objections]
        if not all(found) or submission.fingerprint in self._rejected:
            return []
        return list({grant.id: grant for grant in found if grant}.values())

    def _use_release(
        self, submission: Submission, agent: Agent, hold: Hold, verdict: Verdict
    ) -> Decision | None:
        """Voids the release instead if a rule now holds the call that its reviewer never saw."""
        work = self.work
        alike = hold.policy_digest == self._digest and not submission.policy.reads_bii
        unseen = hold.unseen(verdict.objections, judged_alike=alike)
        grant_ids = [grant.id for grant in self._grants_for(submission, unseen)]
        work.changed(hold)
        if unseen and not grant_ids:
            hold.end(work.now)
            voided = {"by": _POLICY, "agent_id": agent.id, "action_ids": [hold.action_id]}
            work.head.append("releases.voided", voided)
            return None
        hold.use(work.now)
        fields = {"by": submission.key.name, "agent_id": agent.id, "action_id": hold.action_id}
        if grant_ids:
            hold.grant_ids = msgspec.json.encode(grant_ids)
            work.head.append("grant.used", fields | {"grant_ids": grant_ids})
        return self._answer_from(hold, agent, work.head.append("release.used", fields))

    def _use_grants(
        self, submission: Submission, agent: Agent, verdict: Verdict, grants: list[Grant]
    ) -> Decision:
        """Records the call as a hold that the giver of its newest grant released in advance."""
        grant_ids, newest = [grant.id for grant in grants], max(grants, key=lambda one: one.id)
        hold = self._record_hold(submission, agent, verdict, grant_ids)
        note = f"Covered by grant {', '.join(map(str, grant_ids))}."
        hold.apply("released", newest.given_by, note, self.work.now)
        hold.grant_ids = msgspec.json.encode(grant_ids)
        hold.use(self.work.now)
        return self._answer_from(hold, agent, hold.ledger_seq)

    def _open_hold(self, submission: Submission, agent: Agent, verdict: Verdict) -> Decision:
        hold = self._holds[submission.fingerprint] = self._record_hold(submission, agent, verdict)
        agent.open_holds += 1
        self.work.changed(agent)
        return self._answer_from(hold, agent, hold.ledger_seq)

    def _record_hold(
        self, submission: Submission, agent: Agent, verdict: Verdict, grant_ids: Sequence[int] = ()
    ) -> Hold:
        decision = self._record(submission, agent, replace(verdict, status="hold"), grant_ids)
        timeout = submission.policy.hold_timeout
        hold = Hold(
            action_id=decision.action_id,
            agent_id=agent.id,
            fingerprint=submission.fingerprint,
            review="pending",
            timeout=timeout,
            expires_at=self.work.now + timeout,
            rules=encode_rules(verdict.objections),
            rule=None if verdict.rule is None else verdict.rule.encode(),
            reason=decision.reason.encode(),
            policy_digest=self._digest,
            ledger_seq=decision.ledger_seq,
        )
        self.work.changed(hold)
        return hold

    def _answer_from(self, hold: Hold, agent: Agent, seq: int) -> Decision:
        reason = hold.reason.decode()
        if not hold.is_open:
            reason += f" It was {hold.review} by {hold.reviewer}"
            reason += f": {hold.note.decode()}" if hold.note else "."
        return Decision(
            action_id=hold.action_id,
            allowed=hold.used_at is not None,
            gate_status="hold",
            review=hold.review,
            reason=reason,
            bii=agent.score.bii(self.work.now),
            policy_digest=hold.policy_digest,
            ledger_seq=seq,
            expires_at=format_time(hold.expires_at),
        )

    def _record(
        self, submission: Submission, agent: Agent, verdict: Verdict, grant_ids: Sequence[int] = ()
    ) -> Decision:
        by, tool, digest = submission.key.name, submission.tool, self._digest
        action_id, seq, bii = record_decision(
            self.work, agent, by, tool, submission.arguments, verdict, digest, grant_ids
        )
        status = verdict.status
        allowed = status in ("pass", "alert")
        return Decision(action_id, allowed, status, None, verdict.reason, bii, digest, seq, None)

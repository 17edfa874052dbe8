"""Decides a call that no policy refuses, by its hold, its release or its grants."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace

from vigil.gate.decisions.case import Case
from vigil.gate.decisions.submission import Decision, Submission
from vigil.gate.policy import Objection, Verdict
from vigil.gate.records.approvals.approvers import Approver, approvers_by_key
from vigil.gate.records.approvals.panel import decode_panel
from vigil.gate.records.approvals.store import approvals_of, note_groups, standing
from vigil.gate.records.grants import Grant, covering_grants, rejected_calls
from vigil.gate.records.hold import Hold, encode_rules
from vigil.gate.records.objections import seal_readings, unseal_readings
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.gate.reviews.expiry import expire
from vigil.times import format_time

MAX_OPEN_HOLDS = 1000

_POLICY = "vigil:policy"


class Holding:
    """Has the live holds and the grants of one batch of calls, and loads their agents."""

    def __init__(self, work: UnitOfWork, submissions: list[Submission]) -> None:
        self._work = work
        holds = work.load_calls({(one.agent_id, one.fingerprint) for one in submissions})
        self._holds = {hold.fingerprint: hold for hold in holds}
        wanted = [
            (one.fingerprint, coverage)
            for one in submissions
            if one.assessed
            for coverage in one.assessed.coverages.values()
        ]
        self._grants = covering_grants(work.tx, (coverage for _, coverage in wanted))
        granted = (fingerprint for fingerprint, coverage in wanted if coverage in self._grants)
        self._rejected = rejected_calls(work.tx, granted)

    def decide(self, case: Case) -> Decision:
        submission, verdict = case.submission, case.ruling.verdict
        if hold := self._hold_to_join(submission):
            if hold.review != "released":
                return _answer_from(case, hold, hold.ledger_seq)
            if allowed := self._use_release(case, hold):
                return allowed
        elif verdict.status in ("pass", "alert"):
            return case.record(verdict)
        elif grants := self._grants_for(case, verdict.objections):
            return self._use_grants(case, grants)
        elif verdict.status == "ask" and submission.can_ask:
            return case.record(verdict)
        if case.agent.open_holds >= MAX_OPEN_HOLDS:
            reason = f"{submission.tool}: the agent already has {MAX_OPEN_HOLDS:,} open holds."
            return case.record(Verdict("deny", verdict.rule, reason))
        return self._open_hold(case)

    def has_hold(self, submission: Submission) -> bool:
        hold = self._holds.get(submission.fingerprint)
        return bool(hold and hold.fingerprint and self._work.now < hold.expires_at)

    def _hold_to_join(self, submission: Submission) -> Hold | None:
        hold = self._holds.get(submission.fingerprint)
        if hold:
            expire(self._work, [hold])
        if submission.awaited is not None:
            # A waiter is told of its hold's time-out; it does not start a new one.
            for awaited in self._work.holds([submission.awaited]):
                if awaited.review == "rejected":
                    return awaited
        return hold if hold and hold.fingerprint else None

    def _grants_for(self, case: Case, objections: Sequence[Objection]) -> list[Grant]:
        """The grants that satisfy the objections, or none unless every one of them is satisfied."""
        submission = case.submission
        coverages = submission.assessed.coverages if submission.assessed else {}
        found = [
            grant for one in objections if (grant := self._grants.get(coverages.get(one, b"")))
        ]
        if not found or len(found) < len(objections) or submission.fingerprint in self._rejected:
            return []
        if case.has_reviews:
            panel, givers = case.panel(), self._givers
            for objection, grant in zip(objections, found, strict=True):
                giver = givers.get(grant.key_id)
                if not (giver and panel.satisfies(objection, [giver])):
                    return []
        return list({grant.id: grant for grant in found}.values())

    @cached_property
    def _givers(self) -> dict[int, Approver]:
        return approvers_by_key(self._work.tx, (grant.key_id for grant in self._grants.values()))

    def _unapproved(self, case: Case, hold: Hold) -> list[Objection]:
        """The objections whose reviews, as they read now, the hold's approvals do not meet."""
        objections = case.ruling.verdict.objections
        if hold.panel is None:
            return [one for one in objections if one.reviews]
        work, panel = self._work, case.panel().owned_by(decode_panel(hold.panel).owners)
        approvers = standing(
            approvals_of(work.tx, work.head.org_id, [hold.action_id])[hold.action_id]
        )
        return [one for one in objections if not panel.satisfies(one, approvers)]

    def _use_release(self, case: Case, hold: Hold) -> Decision | None:
        """Voids the release instead if the call now needs more than its reviewers gave."""
        work, submission, agent = self._work, case.submission, case.agent
        unmet = self._unapproved(case, hold) + hold.unseen(
            case.ruling.verdict.objections,
            unseal_readings(work.tx.sealer, hold.readings),
            reads_bii=submission.assessed is None or submission.assessed.bii is not None,
        )
        grant_ids = [grant.id for grant in self._grants_for(case, unmet)]
        work.changed(hold)
        if unmet and not grant_ids:
            hold.end(work.now)
            voided = {"by": _POLICY, "agent_id": agent.id, "action_ids": [hold.action_id]}
            work.head.append("releases.voided", voided)
            return None
        hold.use(work.now)
        fields = {"by": submission.key.name, "agent_id": agent.id, "action_id": hold.action_id}
        if grant_ids:
            hold.grant_ids = msgspec.json.encode(grant_ids)
            work.head.append("grant.used", fields | {"grant_ids": grant_ids})
        return _answer_from(case, hold, work.head.append("release.used", fields))

    def _use_grants(self, case: Case, grants: list[Grant]) -> Decision:
        """Records the call as a hold that the giver of its newest grant released in advance."""
        grant_ids, newest = [grant.id for grant in grants], max(grants, key=lambda one: one.id)
        hold = self._record_hold(case, grant_ids)
        note = f"Covered by grant {', '.join(map(str, grant_ids))}."
        hold.apply("released", newest.given_by, note, self._work.now)
        hold.grant_ids = msgspec.json.encode(grant_ids)
        hold.use(self._work.now)
        return _answer_from(case, hold, hold.ledger_seq)

    def _open_hold(self, case: Case) -> Decision:
        hold = self._holds[case.submission.fingerprint] = self._record_hold(case)
        case.agent.open_holds += 1
        self._work.changed(case.agent)
        return _answer_from(case, hold, hold.ledger_seq)

    def _record_hold(self, case: Case, grant_ids: Sequence[int] = ()) -> Hold:
        work, verdict, timeout = self._work, case.ruling.verdict, case.ruling.hold_timeout
        decision = case.record(replace(verdict, status="hold"), grant_ids)
        hold = Hold(
            action_id=decision.action_id,
            agent_id=case.agent.id,
            fingerprint=case.submission.fingerprint,
            review="pending",
            timeout=timeout,
            expires_at=work.now + timeout,
            rules=encode_rules(verdict.objections),
            readings=seal_readings(work.tx.sealer, verdict.objections),
            rule=None if verdict.rule is None else verdict.rule.encode(),
            reason=decision.reason.encode(),
            policy_digest=decision.policy_digest,
            ledger_seq=decision.ledger_seq,
        )
        if case.has_reviews:
            panel = case.panel()
            hold.panel = msgspec.json.encode(panel)
            note_groups(work.head, hold.action_id, panel.groups)
        work.changed(hold)
        return hold


def _answer_from(case: Case, hold: Hold, seq: int) -> Decision:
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
        bii=case.agent.score.bii(case.work.now),
        policy_digest=hold.policy_digest,
        ledger_seq=seq,
        expires_at=format_time(hold.expires_at),
    )

"""Shows what a hold's reviews ask for, who has approved, and what the viewer may do."""

from collections.abc import Iterable

from msgspec import Struct

from vigil.db.engine import Bulk
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.gate.records.approvals.approvers import Approver, Roster, as_approver
from vigil.gate.records.approvals.panel import HoldingRule, decode_panel
from vigil.gate.records.approvals.progress import Progress
from vigil.gate.records.approvals.store import Approval, approvals_of, standing
from vigil.gate.records.hold import Review
from vigil.orgs.keys import Key
from vigil.orgs.owners import agent_owners
from vigil.orgs.scopes import implied_by
from vigil.times import format_time


class RequirementView(Struct):
    by: list[str]  # With none, anyone who has the scope `review` may approve.
    approvals: int
    text: str  # This says the same in words.
    rules: list[HoldingRule]
    approved_by: list[str] | None  # This is null once the hold can no longer run.


class GivenApproval(Struct):
    person: str
    note: str | None
    created_at: str
    counts: bool | None  # This is null once the hold can no longer run.


class ApprovalView(Struct):
    requirements: list[RequirementView]
    approvals: list[GivenApproval]
    can_reject: bool  # The caller may reject it while it is open, or withdraw its release.
    # The rest describe an open hold.
    unreleasable: str | None = None  # This says why nobody could release it.
    cannot_release: str | None = None  # This says why the caller's approval would be refused.
    would_release: bool = False  # The caller's approval is the last one needed.
    releases_alone: bool = False  # It is the only one needed, so the caller can give a grant.


class _Row(Struct):
    action_id: int
    agent_id: str
    review: Review
    panel: bytes
    escalated_by: str | None
    is_live: bool


_READ = Bulk(
    "id bigint",
    f"SELECT {columns_of(_Row, is_live='fingerprint IS NOT NULL')} FROM holds "
    "WHERE action_id IN (SELECT id FROM batch) AND org_id = ? AND panel IS NOT NULL",
)


def approval_views(tx: Tx, key: Key, action_ids: Iterable[int]) -> dict[int, ApprovalView]:
    """Leaves out the actions that were not held under a `review`. An agent is shown none."""
    if key.agent_id:
        return {}
    rows = [_Row(*row) for row in tx.bulk(_READ, [(one,) for one in action_ids], key.org_id)]
    if not rows:
        return {}
    owners = agent_owners(tx, key.org_id)
    given = approvals_of(tx, key.org_id, (row.action_id for row in rows))
    roster = Roster(tx, key.org_id)
    viewer, is_reviewer = as_approver(tx.sealer, key), "review" in implied_by(key.scopes)
    views = {}
    for row in rows:
        approvals = given[row.action_id]
        panel = decode_panel(row.panel).owned_by([owners.get(row.agent_id)])
        progress = Progress(panel, standing(approvals), row.escalated_by)
        could_run = bool(row.is_live) and row.review != "rejected"
        can_reject = is_reviewer or bool(viewer and panel.names(viewer))
        view = views[row.action_id] = _view(progress, approvals, could_run, can_reject)
        if row.review in ("pending", "escalated"):
            view.can_reject &= row.escalated_by != (key.person or key.name)
            _add_prospects(view, progress, viewer, roster)
    return views


def _view(
    progress: Progress, approvals: list[Approval], could_run: bool, can_reject: bool
) -> ApprovalView:
    panel = progress.panel
    requirements = [
        RequirementView(
            by=list(one.quorum.by),
            approvals=one.quorum.approvals,
            text=str(one.quorum),
            rules=one.rules,
            approved_by=sorted(panel.counted(one.review, progress.approvers))
            if could_run
            else None,
        )
        for one in panel.requirements
    ]
    given = [
        GivenApproval(
            person=one.person,
            note=None if one.note is None else one.note.decode(),
            created_at=format_time(one.created_at),
            counts=bool(one.approver and progress.counts(one.approver)) if could_run else None,
        )
        for one in approvals
    ]
    return ApprovalView(requirements, given, can_reject)


def _add_prospects(
    view: ApprovalView, progress: Progress, viewer: Approver | None, roster: Roster
) -> None:
    view.unreleasable = progress.why_unreleasable(roster)
    if refusal := progress.refusal(viewer):
        view.cannot_release = str(refusal)
    elif viewer:
        view.would_release = progress.is_completed_by(viewer)
        view.releases_alone = progress.panel.is_met([viewer])

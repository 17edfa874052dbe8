"""Recorded actions, as people read them. Nothing here allows a call."""

from typing import Literal, cast

import msgspec
from msgspec import Raw, Struct

from vigil.db.engine import Bulk
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.errors import Forbidden, NotFound
from vigil.fields import Name
from vigil.gate.policy import Status, canonical_tool
from vigil.gate.policy.model import Objection
from vigil.gate.records.action_search import Filters
from vigil.gate.records.approvals.views import ApprovalView, approval_views
from vigil.gate.records.arguments import SEALED_SIZE, unseal_arguments
from vigil.gate.records.conversations import conversation_hash
from vigil.gate.records.hold import Review
from vigil.gate.records.objections import GrantOffer, unseal_objections
from vigil.gate.records.policies.versions import PolicyInForce, policies_in_force
from vigil.gate.records.shadow_notes import ShadowVerdict, shadow_verdicts
from vigil.gate.records.visibility import newest_visible, readable_ids
from vigil.orgs.keys import ANY_AGENT, Key
from vigil.pages import Page, PageQuery, fitting, page_of
from vigil.times import format_optional_time

_NULL = Raw(b"null")


_SIZES = Bulk(
    "id bigint",
    f"SELECT id, {SEALED_SIZE} FROM actions WHERE id IN (SELECT id FROM batch) AND org_id = ?",
)


class ActionQuery(PageQuery):
    review: Literal[Review, "open"] | None = None  # `open` is pending or escalated
    agent_id: Name | None = None
    tool: Name | None = None
    gate_status: Status | None = None
    rule: Name | None = None  # This is the rule that decided.
    conversation_id: Name | None = None  # This needs the right to read the arguments.


class ActionView(Struct):
    action_id: int
    agent_id: str
    tool: str
    gate_status: Status
    rule: str | None
    reason: str
    bii_before: float
    bii: float
    policy_digest: str
    ledger_seq: int
    created_at: str
    review: Review | None
    reviewer: str | None
    note: str | None
    reviewed_at: str | None
    escalated_by: str | None
    escalation_note: str | None
    expires_at: str | None
    used_at: str | None
    grant_ids: list[int]  # These grants allowed the call.
    approval: ApprovalView | None  # Only a call that was held under a `review` has this.
    # These two are null without the scope `read`, so an agent learns nothing of shadow policies.
    shadow: list[ShadowVerdict] | None
    shadow_pending: list[str] | None  # These shadow policies have yet to judge the call.
    # The rest need the scope `review`, or a member whom they concern. They are null once erased.
    objections: list[Objection] | None  # Only a call that was asked or held has these.
    grant_offer: GrantOffer | None
    args: Raw
    context: Raw
    salt: str | None


def _select(arguments: str, objections: str) -> Bulk:
    """Reads an `ActionView` as it is stored, with the sealed arguments in place of `args`."""
    columns = columns_of(
        ActionView,
        action_id="id",
        agent_id="actions.agent_id",
        objections=objections,
        approval="NULL",
        shadow="NULL",
        shadow_pending="NULL",
        grant_offer="NULL",
        args=arguments,
        context="NULL",
        salt="NULL",
    )
    return Bulk(
        "id bigint",
        f"SELECT {columns} FROM actions "
        "LEFT JOIN holds ON holds.org_id = actions.org_id AND action_id = id "
        "WHERE id IN (SELECT id FROM batch) AND actions.org_id = ?",
    )


_READ_WITH_ARGUMENTS, _READ = _select("arguments", "objections"), _select("NULL", "NULL")


def get_action(tx: Tx, key: Key, action_id: int, *, arguments: bool = True) -> ActionView:
    """An action that the caller may not see does not exist for them."""
    readable = readable_ids(tx, key, [action_id])
    for view in _read(tx, key, [action_id], readable if arguments else set()):
        if readable or "read" in key.effective_scopes or key.agent_id in (ANY_AGENT, view.agent_id):
            return view
    raise NotFound(f"there is no action {action_id}")


def list_actions(
    tx: Tx, key: Key, query: ActionQuery, *, arguments: bool = True
) -> Page[ActionView]:
    if query.conversation_id and not key.reads_arguments:
        raise Forbidden("conversation_id: a call's context can be read only with the scope review")
    ids = newest_visible(tx, key, _filters(tx, key, query), query.before, query.limit + 1)
    shown = ids[: query.limit]
    readable = readable_ids(tx, key, shown) if arguments else set()
    rows = tx.bulk(_SIZES, [(action_id,) for action_id in readable], key.org_id)
    sizes: dict[int, int] = dict(rows)
    shown = shown[: fitting(sizes.get(action_id, 0) for action_id in shown)]
    return page_of(_read(tx, key, shown, readable), ids, query.limit)


def _filters(tx: Tx, key: Key, query: ActionQuery) -> Filters:
    conversation = query.conversation_id
    wanted = {
        "agent_id": query.agent_id,
        "tool": query.tool and canonical_tool(query.tool),
        "gate_status": query.gate_status,
        "rule": query.rule and query.rule.encode(),
        "conversation": conversation and conversation_hash(tx.sealer, key.org_id, conversation),
    }
    equal: dict[str, object] = {column: value for column, value in wanted.items() if value}
    reviews = ["pending", "escalated"] if query.review == "open" else [query.review]
    return Filters(equal, [one for one in reviews if one])


def _read(tx: Tx, key: Key, ids: list[int], readable: set[int]) -> list[ActionView]:
    rows = tx.bulk(_READ_WITH_ARGUMENTS, [(one,) for one in ids if one in readable], key.org_id)
    rows += tx.bulk(_READ, [(one,) for one in ids if one not in readable], key.org_id)
    views = [ActionView(*row) for row in rows]
    in_force = policies_in_force(tx, key.org_id) if any(view.objections for view in views) else {}
    views = [_decoded(tx, view, in_force) for view in views]
    approvals = approval_views(tx, key, (view.action_id for view in views if view.review))
    for view in views:
        view.approval = approvals.get(view.action_id)
    if "read" in key.effective_scopes:
        arrived, pending = shadow_verdicts(tx, key.org_id, ids)
        for view in views:
            view.shadow, view.shadow_pending = arrived[view.action_id], pending[view.action_id]
    return sorted(views, key=lambda view: -view.action_id)


def _decoded(tx: Tx, view: ActionView, in_force: dict[str, PolicyInForce]) -> ActionView:
    for name in ("rule", "reason", "note", "escalation_note"):
        if (stored := getattr(view, name)) is not None:
            setattr(view, name, stored.decode())
    for name in ("created_at", "reviewed_at", "expires_at", "used_at"):
        setattr(view, name, format_optional_time(getattr(view, name)))
    view.grant_ids = msgspec.json.decode(bytes(view.grant_ids or b"[]"), type=list[int])
    sealed, view.args, view.context = view.args, _NULL, _NULL
    if sealed:
        salt, args, context = unseal_arguments(tx.sealer, bytes(sealed))
        view.args, view.context, view.salt = Raw(args), Raw(context), salt.hex()
    if view.objections:
        objections = unseal_objections(tx.sealer, cast("bytes", view.objections))
        view.objections = list(objections.items)
        if view.review in ("pending", "escalated"):
            view.grant_offer = objections.offer(view.agent_id, in_force)
    return view

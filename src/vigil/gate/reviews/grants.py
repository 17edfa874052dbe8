"""What reviewers do with grants: give them with a release, list them, and end them."""

from itertools import groupby

from msgspec import Struct

from vigil.db.tx import Tx
from vigil.errors import Invalid, NotFound
from vigil.fields import Id, Name
from vigil.gate.records.grants import LONGEST_GRANT, Grant, end_grants, live_grants
from vigil.gate.records.hold import Hold
from vigil.gate.records.objections import ConversationId, stored_objections
from vigil.gate.records.policies.versions import policies_in_force
from vigil.gate.records.visibility import readable_ids
from vigil.ledger.store import Head
from vigil.orgs.keys import Key, lock_as
from vigil.pages import Page, PageQuery, page_of
from vigil.times import format_time, parse_duration


class GrantQuery(PageQuery):
    agent_id: Name | None = None
    action_id: Id | None = None  # This selects the grants that were given with its release.


class GrantView(Struct):
    id: int
    agent_id: str
    action_id: int
    policy: str
    policy_digest: str
    rule: str | None  # This is None for the policy's default.
    given_by: str
    created_at: str
    expires_at: str
    # These two are null for a caller who may not read the action's arguments, and once erased.
    text: str | None = None
    conversation_id: ConversationId = None


def grant_duration(text: str) -> int:
    duration = parse_duration(text, "grant")
    if duration > LONGEST_GRANT:
        raise Invalid("grant: a grant lasts at most 24h")
    return duration


def new_grants(head: Head, key: Key, hold: Hold, duration: int) -> list[Grant]:
    """Makes the grants that an open hold offers, for `add_grants`."""
    tx = head.tx
    objections = stored_objections(tx, head.org_id, hold.action_id)
    coverages = objections.coverages(tx.sealer, head.org_id, hold.agent_id) if objections else {}
    if not (objections and coverages):
        raise Invalid("grant: no grant is offered for this call; release it without one")
    if not (offered := objections.offered(head.cached(policies_in_force))):
        raise Invalid(
            "grant: the policy has changed since this call was held, so no grant is offered; "
            "release it without one"
        )
    return [
        Grant(
            id=head.next_object_id(),
            coverage=coverages[objections.items[place]],
            agent_id=hold.agent_id,
            action_id=hold.action_id,
            objection=place,
            rule=None if text.rule is None else text.rule.encode(),
            policy=text.policy,
            policy_digest=text.policy_digest,
            key_id=key.id,
            given_by=key.name,
            created_at=tx.now,
            expires_at=tx.now + duration,
        )
        for place, text in offered.items()
    ]


def list_grants(tx: Tx, key: Key, query: GrantQuery) -> Page[GrantView]:
    wanted = {"agent_id": query.agent_id, "action_id": query.action_id}
    member = key if key.sees_only_its_own else None
    grants = live_grants(tx, key.org_id, query.before, query.limit + 1, member, **wanted)
    views = _views(tx, key, grants[: query.limit])
    return page_of(views, [grant.id for grant in grants], query.limit)


def end_grant(tx: Tx, key: Key, grant_id: int) -> GrantView:
    head = lock_as(tx, key)
    member = None if "review" in key.effective_scopes else key
    for view in _views(tx, key, live_grants(tx, key.org_id, 2**63 - 1, 1, member, id=grant_id)):
        end_grants(head, key.name, id=grant_id)
        view.expires_at = format_time(tx.now)
        return view
    raise NotFound(f"there is no grant {grant_id}; it may have ended")


def _views(tx: Tx, key: Key, grants: list[Grant]) -> list[GrantView]:
    views, readable = [], readable_ids(tx, key, [grant.action_id for grant in grants])
    # The grants of one release have consecutive ids, so each action is read once.
    for action_id, given in groupby(grants, lambda grant: grant.action_id):
        may_read = action_id in readable
        objections = stored_objections(tx, key.org_id, action_id) if may_read else None
        for grant in given:
            view = GrantView(
                id=grant.id,
                agent_id=grant.agent_id,
                action_id=action_id,
                policy=grant.policy,
                policy_digest=grant.policy_digest,
                rule=grant.rule_id,
                given_by=grant.given_by,
                created_at=format_time(grant.created_at),
                expires_at=format_time(grant.expires_at),
            )
            if objections and objections.conversation:
                view.text = objections.items[grant.objection].grant
                view.conversation_id = objections.conversation.id
            views.append(view)
    return views

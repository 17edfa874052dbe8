"""Brings into a restored backup the later changes without which it would allow more.

What only allows more is left behind: a new key or webhook, a release, the end of a collapse.
"""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import asdict

from vigil.admin.people import carry_disabled, carry_mapping
from vigil.admin.replaced import (
    LastChange,
    Replaced,
    ReplacedOrg,
    ReviewedHold,
    ScoredAgent,
    last_changes,
)
from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.gate.agents.collapse import order_collapse
from vigil.gate.records.arguments import erase_decided
from vigil.gate.records.counters import merge_counters
from vigil.gate.records.grants import note_review
from vigil.gate.records.hold import COLLAPSE_REVIEWER, TIMEOUT_REVIEWER
from vigil.gate.records.policies.versions import policies_in_force, remove_policy, store_version
from vigil.gate.records.score import Score
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.ledger.store import Head
from vigil.orgs.orgs import OPERATOR
from vigil.times import format_time
from vigil.webhooks.formats.summary import own_hold_key
from vigil.webhooks.outbox.ended_holds import note_ended


class CarriedOver(Struct):
    """The fields of a `restore.carried_over` entry, which leaves out the empty ones."""

    revoked_keys: list[str] = []
    disabled_people: list[str] = []
    narrowed_groups: list[str] = []
    collapsed_agents: list[str] = []
    lowered_scores: list[str] = []
    used_releases: list[int] = []
    rejected_holds: list[int] = []
    escalated_holds: list[int] = []
    voided_releases: list[int] = []
    newer_policy: list[str] = []
    removed_policies: list[str] = []
    raised_counters: list[str] = []
    changed_webhooks: list[int] = []
    deactivated_webhooks: list[int] = []

    def by_kind(self) -> dict[str, list[object]]:
        return {kind: things for kind, things in asdict(self).items() if things}


def carry_master_key(tx: Tx, replaced: Replaced) -> bool:
    """Keeps a rotation in force, since the old key may have leaked. True if there was one."""
    ours, theirs = tx.sealer.keyring.sealing, replaced.keyring
    if theirs is None or theirs.sealing == ours or theirs.sealing[: len(ours)] != ours:
        return False
    tx.run("UPDATE vigil_meta SET keyring = ?", replaced.wrapped_keyring)
    tx.sealer = Sealer(theirs)
    return True


def carry_over(head: Head, org: ReplacedOrg, *, secrets_open: bool) -> CarriedOver:
    """`secrets_open` says that what the replaced database sealed can be opened here."""
    carried, work = CarriedOver(), UnitOfWork(head)
    _keys(head, org, carried)
    if org.access:
        carried.disabled_people = carry_disabled(head, org.access)
        carried.narrowed_groups = carry_mapping(head, org.access)
    _policies(head, org, carried)
    if secrets_open:
        _counters(head, org, carried)
    _webhooks(head, org, carried, secrets_open)
    _holds(work, org.holds, carried)  # before a collapse rejects those that are still open
    _agents(work, org.agents, carried)
    work.save()
    if kinds := carried.by_kind():
        head.record_change("restore.carried_over", {"by": OPERATOR, **kinds})
    return carried


def _keys(head: Head, org: ReplacedOrg, carried: CarriedOver) -> None:
    for key in org.revoked_keys:
        for key_id, name in head.tx.all(
            "UPDATE api_keys SET revoked_at = ? WHERE hash = ? AND revoked_at IS NULL "
            "RETURNING id, name",
            key.revoked_at,
            key.hash,
        ):
            head.record_change("key.revoked", {"by": OPERATOR, "key_id": key_id, "name": name})
            carried.revoked_keys.append(name)


def _policies(head: Head, org: ReplacedOrg, carried: CarriedOver) -> None:
    """Nothing can tell which of two policies allows more, so each name's last change stays."""
    ours = last_changes(lambda sql, params: head.tx.all(sql, *params), head.org_id)
    for name, later in org.policies.items():
        earlier = ours.get(name, LastChange(0, None))
        if later.version == earlier.version or later.at < earlier.at:
            continue
        if later.version:
            store_version(head, OPERATOR, later.version)
            carried.newer_policy.append(later.version.digest)
        else:
            remove_policy(head, OPERATOR, name)
            carried.removed_policies.append(name)


def _counters(head: Head, org: ReplacedOrg, carried: CarriedOver) -> None:
    """What was spent after the backup stays spent."""
    stored = defaultdict(list)
    for row in org.counters:
        stored[row.counter_id].append(row)
    for policy in policies_in_force(head.tx, head.org_id).values():
        for name, counter in policy.counters.items():
            if merge_counters(head, counter, stored[counter.id]):
                carried.raised_counters.append(f"{policy.name}/{name}")


def _webhooks(head: Head, org: ReplacedOrg, carried: CarriedOver, secrets_open: bool) -> None:
    """An old secret, token or URL may be the very one that leaked, so none is used again."""
    tx = head.tx
    for webhook in org.webhooks:
        older = "SELECT active FROM webhooks WHERE id = ? AND revision < ?"
        if (was_active := tx.value(older, webhook.id, webhook.revision)) is None:
            continue
        if secrets_open:
            tx.run(
                "UPDATE webhooks SET config = ?, revision = ? WHERE id = ?",
                *(webhook.config, webhook.revision, webhook.id),
            )
            carried.changed_webhooks.append(webhook.id)
        if was_active and not (webhook.active and secrets_open):
            # The next server cancels its backlog.
            tx.run(
                "UPDATE webhooks SET active = false, revision = revision + 1 WHERE id = ?",
                webhook.id,
            )
            tx.run("DELETE FROM replays WHERE webhook_id = ?", webhook.id)
            head.record_change("webhook.deactivated", {"by": OPERATOR, "webhook_id": webhook.id})
            carried.deactivated_webhooks.append(webhook.id)


def _holds(work: UnitOfWork, reviewed: list[ReviewedHold], carried: CarriedOver) -> None:
    """No event is sent: subscribers heard of each review when it was made."""
    later_by_id = {hold.action_id: hold for hold in reviewed}
    for hold in sorted(work.holds(later_by_id), key=lambda hold: hold.action_id):
        later = later_by_id[hold.action_id]
        if hold.is_open and later.review not in ("pending", hold.review):
            hold.review, hold.expires_at = later.review, later.expires_at
            hold.reviewer, hold.reviewed_at = later.reviewer, later.reviewed_at
            hold.escalated_by, hold.escalation_note = later.escalated_by, later.escalation_note
            hold.note = later.note
            if not hold.is_open:
                agent = work.agent(hold.agent_id)
                agent.open_holds -= 1
                work.changed(agent)
                erase_decided(work.tx, work.head.org_id, [hold.action_id])
                note_ended(work.head, own_hold_key(hold.action_id))
            if hold.review == "rejected":
                carried.rejected_holds.append(hold.action_id)
                if hold.reviewer not in (TIMEOUT_REVIEWER, COLLAPSE_REVIEWER):
                    note_review(work.tx, hold.fingerprint, "rejected")
            elif hold.review == "escalated":
                carried.escalated_holds.append(hold.action_id)
            elif later.used_at is None:
                hold.end(work.now)
                carried.voided_releases.append(hold.action_id)
        if (hold.review, later.review) == ("released", "rejected"):  # It was withdrawn.
            hold.review, hold.note = later.review, later.note
            hold.reviewer, hold.reviewed_at = later.reviewer, later.reviewed_at
            note_review(work.tx, later.fingerprint, "rejected")
            carried.rejected_holds.append(hold.action_id)
        if hold.review == "released" and later.used_at is not None:
            hold.use(later.used_at)
            carried.used_releases.append(hold.action_id)
        work.changed(hold)


def _agents(work: UnitOfWork, scored: list[ScoredAgent], carried: CarriedOver) -> None:
    work.load_agents(later.id for later in scored)
    for later in scored:
        agent = work.agent(later.id)
        agent.first_action_id = agent.first_action_id or later.first_action_id
        score = Score(alerts=later.alerts, rejections=later.rejections, at=later.scored_at)
        if score.bii(work.now) < agent.score.bii(work.now):  # rules can read the score
            agent.score = score
            carried.lowered_scores.append(agent.id)
            work.changed(agent)
        if later.collapsed_at is not None and agent.collapsed_at is None:
            reason = f"Collapsed at {format_time(later.collapsed_at)}, after the restored backup."
            order_collapse(work, agent, OPERATOR, reason)
            carried.collapsed_agents.append(agent.id)
        if later.collapses > agent.collapses:  # a collapse also ends remembered permissions
            agent.collapses = later.collapses
            work.changed(agent)

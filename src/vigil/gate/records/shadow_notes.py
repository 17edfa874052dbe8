"""What the gate leaves for shadow policies, and the verdicts that they later leave on actions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Literal

import msgspec
from msgspec import Struct

from vigil.db.engine import Bulk, Params, insert_into
from vigil.db.tx import Tx
from vigil.gate.policy import NO_POLICY, Opinion, Status, canonical_tool
from vigil.ledger.store import Head

ShadowStatus = Literal["pass", "alert", "ask", "hold", "deny", "collapse", "abstain", "skipped"]
Verdicts = dict[int, tuple[ShadowStatus, str | None]]  # A status and a rule, by action id.

_VERDICTS_A_ROW = 100
_ADD_VERDICTS = insert_into(
    "shadow_verdicts", "org_id bigint, policy text, last_action_id bigint, verdicts bytea"
)
_READ_VERDICTS = Bulk(
    "id bigint",
    "SELECT id, (SELECT verdicts FROM shadow_verdicts WHERE org_id = ? AND policy = ? "
    "AND last_action_id >= id ORDER BY last_action_id LIMIT 1) FROM batch",
)
_READ_NOTES = Bulk(
    "id bigint",
    "SELECT id, shadow_note FROM actions WHERE id IN (SELECT id FROM batch) AND org_id = ? "
    "AND shadow_note IS NOT NULL",
)


class Enforced(Struct, frozen=True, array_like=True, gc=False):
    """What one enforcing policy said of a call."""

    policy: str
    status: Status
    is_baseline: bool


class ShadowNote(Struct, frozen=True, array_like=True, gc=False):
    """What a shadow policy needs to know of a call, beyond its action."""

    policies: tuple[str, ...]  # These shadow policies covered the call.
    enforced: tuple[Enforced, ...]  # A policy that abstained is left out.
    can_ask: bool
    owner: str | None
    tool_as_sent: str | None = None  # This is None if the action has the same spelling.


class ShadowVerdict(Struct):
    policy: str
    gate_status: ShadowStatus
    rule: str | None


decode_note = msgspec.json.Decoder(ShadowNote).decode
_decode_verdicts = msgspec.json.Decoder(Verdicts).decode


def shadow_note(
    policies: Sequence[str],
    opinions: Sequence[Opinion],
    can_ask: bool,
    owner: str | None,
    tool_as_sent: str,
) -> bytes:
    """The value of `actions.shadow_note`. It is all that a shadow policy adds to a decision."""
    enforced = tuple(
        Enforced(name, verdict.status, assessment.is_baseline)
        for name, assessment, verdict in opinions
        if verdict and assessment.digest != NO_POLICY.digest
    )
    spelling = None if tool_as_sent == canonical_tool(tool_as_sent) else tool_as_sent
    return msgspec.json.encode(ShadowNote(tuple(policies), enforced, can_ask, owner, spelling))


def note_policy_change(head: Head, name: str, seq: int, is_shadow: bool) -> None:
    """Ends the cursor of the policy's last version at `seq`, and starts one for a shadow policy."""
    head.tx.run(
        "UPDATE shadow_cursors SET until_seq = coalesce(until_seq, ?), "
        "owns_counters = owns_counters AND ? WHERE org_id = ? AND policy = ?",
        *(seq, is_shadow, head.org_id, name),
    )
    if is_shadow:
        head.tx.run(
            "INSERT INTO shadow_cursors (org_id, version_seq, policy, through_seq, "
            "through_action_id, owns_counters, moved_at) VALUES (?, ?, ?, ?, ?, true, 0)",
            *(head.org_id, seq, name, seq, head.last_action_id),
        )


def pack_verdicts(org_id: int, policy: str, verdicts: Verdicts) -> list[Params]:
    """Makes the rows for `save_verdicts`. The ids must be in ascending order."""
    rows: list[Params] = []
    left = iter(verdicts.items())
    while some := dict(islice(left, _VERDICTS_A_ROW)):
        rows.append((org_id, policy, max(some), msgspec.json.encode(some)))
    return rows


def save_verdicts(tx: Tx, rows: list[Params]) -> None:
    tx.bulk(_ADD_VERDICTS, rows)


def shadow_verdicts(
    tx: Tx, org_id: int, action_ids: list[int]
) -> tuple[dict[int, list[ShadowVerdict]], dict[int, list[str]]]:
    """For each action, the verdicts that have arrived, and the policies that have yet to judge."""
    covered = defaultdict(list)
    for action_id, note in tx.bulk(_READ_NOTES, [(one,) for one in action_ids], org_id):
        for name in decode_note(note).policies:
            covered[name].append((action_id,))
    arrived: defaultdict[int, list[ShadowVerdict]] = defaultdict(list)
    pending: defaultdict[int, list[str]] = defaultdict(list)
    progress = _progress(tx, org_id) if covered else {}
    decode = lru_cache(maxsize=1)(_decode_verdicts)  # Neighbours are usually in the same row.
    for name, ids in sorted(covered.items()):
        for action_id, row in tx.bulk(_READ_VERDICTS, ids, org_id, name):
            if action_id > progress.get(name, action_id):
                pending[action_id].append(name)
            else:
                status, rule = decode(row or b"{}").get(action_id, ("skipped", None))
                arrived[action_id].append(ShadowVerdict(name, status, rule))
    return arrived, pending


def _progress(tx: Tx, org_id: int) -> dict[str, int]:
    sql = "SELECT policy, min(through_action_id) FROM shadow_cursors WHERE org_id = ? GROUP BY 1"
    return dict(tx.all(sql, org_id))

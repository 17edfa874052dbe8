"""Running totals of how a shadow policy's verdicts compare with the enforcing policies'."""

from collections import defaultdict
from hashlib import sha256

import msgspec
from msgspec import Struct

from vigil.db.engine import Bulk, Params, upsert_into
from vigil.db.tx import Tx
from vigil.gate.records.shadow_notes import Enforced, ShadowStatus

EXAMPLES = 5

_READ = Bulk(
    "slot bytea", "SELECT slot, total FROM shadow_totals WHERE slot IN (SELECT slot FROM batch)"
)
_SAVE = upsert_into(
    "shadow_totals", "org_id bigint, policy text, digest text, slot bytea, total bytea", key="slot"
)


class Comparison(Struct, frozen=True, array_like=True, gc=False):
    """All that a report needs to know of a call, whichever policy the shadow one is to replace."""

    status: ShadowStatus
    rule: str | None = None
    is_baseline: bool = False
    enforced: tuple[Enforced, ...] = ()
    enforced_rule: str | None = None
    can_ask: bool = False


class Total(Struct, array_like=True):
    comparison: Comparison
    calls: int
    action_ids: list[int]  # These are the newest few.


SKIPPED = Comparison("skipped")

_decode = msgspec.json.Decoder(Total).decode


def grown_totals(
    tx: Tx, org_id: int, policy: str, digest: str, comparisons: dict[int, Comparison]
) -> list[Params]:
    """Adds the comparisons, which are by action id, and returns the rows for `save_totals`."""
    alike = defaultdict(list)
    for action_id, comparison in comparisons.items():
        alike[comparison].append(action_id)
    slots = {
        sha256(msgspec.json.encode([org_id, policy, digest, one])).digest(): one for one in alike
    }
    stored: dict[bytes, bytes] = dict(tx.bulk(_READ, [(slot,) for slot in slots]))
    rows: list[Params] = []
    for slot, comparison in slots.items():
        total = _decode(stored[slot]) if slot in stored else Total(comparison, 0, [])
        total.calls += len(alike[comparison])
        total.action_ids = newest(total.action_ids + alike[comparison])
        rows.append((org_id, policy, digest, slot, msgspec.json.encode(total)))
    return rows


def save_totals(tx: Tx, rows: list[Params]) -> None:
    tx.bulk(_SAVE, rows)


def read_totals(tx: Tx, org_id: int, policy: str, digest: str) -> list[Total]:
    sql = "SELECT total FROM shadow_totals WHERE policy = ? AND digest = ? AND org_id = ?"
    return [_decode(total) for (total,) in tx.all(sql, policy, digest, org_id)]


def newest(action_ids: list[int]) -> list[int]:
    return sorted(action_ids, reverse=True)[:EXAMPLES]

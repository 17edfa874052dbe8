"""What a shadow policy would have changed, had it been enforced."""

from collections.abc import Iterable

from msgspec import Struct, json

from vigil.db.tx import Tx
from vigil.errors import Forbidden, Invalid, NotFound
from vigil.fields import Name, PolicyName
from vigil.gate.policy import Status, combined_status
from vigil.gate.policy.model import STRICTNESS
from vigil.gate.records.policies.named_policies import reach_beyond
from vigil.gate.records.policies.versions import DEFAULT_NAME
from vigil.gate.records.shadow_notes import Enforced, decode_note
from vigil.gate.shadow.totals import Comparison, Total, newest, read_totals
from vigil.orgs.keys import Key
from vigil.times import format_time

MOST_PENDING_COUNTED = 100_000


class ShadowQuery(Struct, forbid_unknown_fields=True):
    name: PolicyName = DEFAULT_NAME
    digest: Name | None = None  # Without it, the report is of the newest version in shadow mode.
    replaces: PolicyName | None = None  # Without it, the policy is added to the enforcing ones.


class Change(Struct):
    rule: str | None  # This is the shadow policy's rule, or null if none of them decided.
    was: Status
    would_be: Status
    replaced_rule: str | None  # For a looser verdict, this is the rule that no longer applies.
    calls: int
    action_ids: list[int]  # These are the newest five.


class ShadowReport(Struct):
    policy: str
    policy_digest: str
    since: str
    replaces: str | None
    enforcing: list[str]  # These policies judged the same calls, so `replaces` can name one.
    judged: int
    unchanged: int
    skipped: int
    pending: int
    stricter: list[Change]
    looser: list[Change]


def shadow_report(tx: Tx, key: Key, query: ShadowQuery) -> ShadowReport:
    for name in filter(None, (query.name, query.replaces)):
        key.require_policy(name)
    digest, since = _version(tx, key, query)
    if query.replaces and not _was_enforced(tx, key.org_id, query.replaces):
        raise Invalid(f"replaces: no policy named {query.replaces!r} has been enforced")
    totals = read_totals(tx, key.org_id, query.name, digest)
    judged = [total for total in totals if total.comparison.status != "skipped"]
    changes = _changes(judged, query)
    enforcing = {one.policy for total in judged for one in total.comparison.enforced}
    return ShadowReport(
        policy=query.name,
        policy_digest=digest,
        since=format_time(since),
        replaces=query.replaces,
        enforcing=sorted(enforcing if key.policies is None else enforcing & set(key.policies)),
        judged=_calls(judged),
        unchanged=_calls(judged) - _calls(changes),
        skipped=_calls(totals) - _calls(judged),
        pending=_pending(tx, key.org_id, query.name, digest),
        stricter=[one for one in changes if STRICTNESS[one.would_be] > STRICTNESS[one.was]],
        looser=[one for one in changes if STRICTNESS[one.would_be] < STRICTNESS[one.was]],
    )


def _calls(counted: Iterable[Total | Change]) -> int:
    return sum(one.calls for one in counted)


def _version(tx: Tx, key: Key, query: ShadowQuery) -> tuple[str, int]:
    """Returns the digest, and the time at which it was first pushed."""
    versions = "FROM policies WHERE name = ? AND org_id = ? AND mode = 'shadow'"
    digest = query.digest or tx.value(
        f"SELECT digest {versions} ORDER BY ledger_seq DESC LIMIT 1", query.name, key.org_id
    )
    first = tx.one(
        f"SELECT created_at, agents {versions} AND digest = ? ORDER BY ledger_seq LIMIT 1",
        *(query.name, key.org_id, digest),
    )
    if first is None:
        version = f" with the digest {query.digest}" if query.digest else ""
        raise NotFound(f"no policy named {query.name!r}{version} has had `mode: shadow`")
    since, agents = first
    if beyond := reach_beyond(key, json.decode(agents)):
        raise Forbidden(f"that version is wider than the key: {beyond}; ask an admin")
    return digest, since


def _was_enforced(tx: Tx, org_id: int, name: str) -> bool:
    sql = "SELECT 1 FROM policies WHERE name = ? AND org_id = ? AND mode = 'enforce' LIMIT 1"
    return bool(tx.value(sql, name, org_id))


def _changes(totals: list[Total], query: ShadowQuery) -> list[Change]:
    changes: dict[object, Change] = {}
    for total in totals:
        one = total.comparison
        kept = [other for other in one.enforced if other.policy != query.replaces]
        if one.status not in ("abstain", "skipped"):
            kept.append(Enforced(query.name, one.status, one.is_baseline))
        was, would_be = _verdict(one, one.enforced), _verdict(one, kept)
        if was != would_be:
            replaced_rule = one.enforced_rule if STRICTNESS[would_be] < STRICTNESS[was] else None
            kind = one.rule, was, would_be, replaced_rule
            change = changes.setdefault(kind, Change(*kind, 0, []))
            change.calls += total.calls
            change.action_ids = newest(change.action_ids + total.action_ids)
    return sorted(changes.values(), key=lambda change: (-change.calls, change.action_ids))


def _verdict(comparison: Comparison, said: Iterable[Enforced]) -> Status:
    status = combined_status([(one.status, one.is_baseline) for one in said])
    return "hold" if status == "ask" and not comparison.can_ask else status


def _pending(tx: Tx, org_id: int, name: str, digest: str) -> int:
    cursors = tx.all(
        "SELECT through_action_id, version_seq, until_seq FROM shadow_cursors JOIN policies "
        "ON policies.org_id = shadow_cursors.org_id AND ledger_seq = version_seq "
        "WHERE shadow_cursors.org_id = ? AND policy = ? AND digest = ?",
        *(org_id, name, digest),
    )
    return sum(
        count
        for after, first, last in cursors
        for note, count in tx.all(
            "SELECT shadow_note, count(*) FROM (SELECT shadow_note, ledger_seq FROM actions "
            "WHERE org_id = ? AND id > ? ORDER BY id LIMIT ?) waiting "
            "WHERE shadow_note IS NOT NULL AND ledger_seq BETWEEN ? AND ? GROUP BY 1",
            *(org_id, after, MOST_PENDING_COUNTED, first, last or 2**63 - 1),
        )
        if name in decode_note(note).policies
    )

"""Settles a turn's calls against the shadow policy's counters, which count what really ran."""

from vigil.db.tx import Tx
from vigil.gate.policy import Assessment, CounterUse, Verdict
from vigil.gate.records.counters import CounterRows, StoredCounter, Tally, counter_slot
from vigil.gate.records.policies.versions import PolicyInForce
from vigil.gate.shadow.backlog import RecordedCall
from vigil.gate.shadow.totals import Comparison


def compare_in_order(
    tx: Tx, org_id: int, version: PolicyInForce, assessed: list[tuple[RecordedCall, Assessment]]
) -> tuple[dict[int, Comparison], list[StoredCounter]]:
    """Returns the comparisons by action id, and the counters that changed."""

    def tally(use: CounterUse) -> Tally:
        counter_id = version.counters[use.name].id
        return Tally(counter_slot(tx.sealer, org_id, counter_id, use.key), counter_id, use.over)

    rows = CounterRows(tx, {tally(use) for _, one in assessed for use in one.counters})
    comparisons = {}
    for call, assessment in assessed:
        asked = call.action.gate_status == "ask"
        if not call.uses_release:
            values = {use.name: rows.value(tally(use), call.at) for use in assessment.counters}
            verdict = assessment.settle(values)
            comparisons[call.action.id] = _comparison(call, verdict, assessment.is_baseline)
        for use in assessment.additions(asked) if call.allowed or asked else ():
            assert use.add
            rows.add(tally(use), use.add, call.at)
    return comparisons, rows.changed()


def _comparison(call: RecordedCall, verdict: Verdict | None, is_baseline: bool) -> Comparison:
    return Comparison(
        status=verdict.status if verdict else "abstain",
        rule=verdict.rule if verdict else None,
        is_baseline=is_baseline,
        enforced=call.note.enforced,
        enforced_rule=call.action.rule.decode() if call.action.rule else None,
        can_ask=call.note.can_ask,
    )

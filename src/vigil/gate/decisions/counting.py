"""Joins a call's assessments to the stored counters.

The rows are named before the lock. Under it, each call is settled against the values that the
calls before it have left, so no call is judged twice because a counter moved.
"""

from decimal import Decimal

from vigil.db.sealing import Sealer
from vigil.gate.decisions.submission import Assessed
from vigil.gate.policy import Opinion
from vigil.gate.records.counters import CounterRows, Tally, counter_slot

ROW_BYTES = 256  # A new row takes about this much disk, with its indexes.


def name_rows(sealer: Sealer, org_id: int, assessed: Assessed) -> int:
    """Fills in `tallies`, and returns the most rows that the call could add."""
    additions = 0
    for policy, assessment in zip(assessed.policies.enforcing, assessed.assessments, strict=True):
        for use in assessment.counters:
            counter_id = policy.counters[use.name].id
            slot = counter_slot(sealer, org_id, counter_id, use.key)
            assessed.tallies[policy.name, use.name] = Tally(slot, counter_id, use.over)
            additions += bool(use.add)
    return additions


def settle(rows: CounterRows, assessed: Assessed, now: int) -> list[Opinion]:
    opinions = []
    for policy, assessment in zip(assessed.policies.enforcing, assessed.assessments, strict=True):
        values: dict[str, Decimal] = {}
        for use in assessment.counters:
            values[use.name] = rows.value(assessed.tallies[policy.name, use.name], now)
        opinions.append(Opinion(policy.name, assessment, assessment.settle(values)))
    return opinions


def additions(assessed: Assessed, *, asked: bool) -> list[tuple[Tally, Decimal]]:
    return [
        (assessed.tallies[policy.name, use.name], use.add)
        for policy, assessment in zip(
            assessed.policies.enforcing, assessed.assessments, strict=True
        )
        for use in assessment.additions(asked)
        if use.add
    ]

"""The checker can fail: each of these servers is broken on purpose."""

from dataclasses import replace

import pytest

from tests.faults.faults import fail_writes
from tests.faults.journal import Promise
from tests.faults.plans import obstacle
from tests.faults.run import Plan, run

KILLED = Plan("killed", "sqlite", events=200, kills=1, flapping=False)
GATED = replace(KILLED, events=0, kills=0, collapses=20)
UNWRITABLE = replace(KILLED, kills=0, faults=(fail_writes,))
CALM = Plan("calm", "postgres", events=1500, flapping=False, delivery_timeout=15)

CASES = {
    "takes_leased_for_delivered": (Promise.DELIVERED, replace(KILLED, kills=10, flapping=True)),
    "sends_each_attempt_under_a_new_id": (
        Promise.SAME_ID,
        replace(KILLED, events=600, flapping=True),
    ),
    "keeps_a_used_release": (Promise.USED_ONCE, GATED),
    "keeps_releases_through_a_collapse": (Promise.COLLAPSE, GATED),
    "loses_counters_at_a_kill": (Promise.COUNTED, replace(KILLED, events=2000, kills=4)),
    "reads_a_counter_once_a_commit": (Promise.BUDGET, replace(GATED, collapses=0, budgets=10)),
    "drops_a_ledger_entry": (Promise.GAP_FREE, KILLED),
    "rewrites_a_ledger_entry": (Promise.CHECKPOINTS, KILLED),
    "allows_when_it_cannot_write": (Promise.FAILS_CLOSED, UNWRITABLE),
    "stays_down_after_a_failed_write": (Promise.RECOVERS, replace(UNWRITABLE, patience=2)),
    "takes_no_leases": (Promise.NO_REPEATS, CALM),
}


@pytest.mark.parametrize("name", CASES)
def test_the_checker_notices_a_server_that(name):
    promise, plan = CASES[name]
    if reason := obstacle(plan):
        pytest.skip(reason)
    report = run(replace(plan, breaks=(name,)))
    assert promise in report.broken, report.verdict()

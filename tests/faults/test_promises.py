import pytest

from tests.faults.plans import obstacle, plans
from tests.faults.run import run


@pytest.mark.parametrize("plan", [*plans("sqlite", 8, 3000), *plans("postgres", 8, 3000)], ids=str)
def test_every_promise_holds(plan):
    if reason := obstacle(plan):
        pytest.skip(reason)
    report = run(plan)
    assert not report.broken, report.verdict()
    assert report.figures["kills"] >= plan.kills
    assert report.figures["counters checked"] >= 2 * plan.budgets
    assert report.figures["delivered"] + report.figures["dead"] >= plan.events

import pytest

from tests.support.shadow import call, enforce, push, report, rule

pytestmark = pytest.mark.one_engine


def test_the_report_and_an_example(cli, vigil):
    enforce(vigil, rule("old", "args.amount > 100", "hold"))
    push(vigil, rule("empty", "args.amount == 0", "deny"))
    agent = vigil.agent()
    empty, _, large = (call(agent, amount=amount) for amount in (0, 5, 200))
    assert cli.json("shadow", "report", "--name", "candidate").keys() == report(vigil).keys()

    beside = cli("shadow", "report", "--name", "candidate")
    assert "1 stricter, 0 looser, 2 unchanged, 0 skipped" in beside.stdout
    assert "add --replaces: default" in beside.stderr
    instead = cli("shadow", "report", "--name", "candidate", "--replaces", "default").stdout
    assert [line.split() for line in instead.splitlines()[2:]] == [
        ["stricter", "pass", "deny", "1", "empty", "-", str(empty)],
        ["looser", "hold", "pass", "1", "-", "old", str(large)],
    ]
    assert '"rule": "empty"' in cli("reviews", "show", empty).stdout

import pytest

from tests.support.commands import run
from vigil.gate.policy.starters import starter

BUDGET = """\
default: pass
agents: [support-*]
counters:
  spent: {add: args.amount, per: owner, over: 1h}
rules:
  - {id: budget, when: counters.spent + args.amount > 5, then: hold}
examples:
  - tool: pay
    owner: finance
    args: {amount: 0.1}
"""
FIFTY = "    calls:\n" + "      - {expect: pass}\n" * 50


def check(source):
    return run({}, "policy", "check", "-", input=source)


@pytest.mark.parametrize(
    "rest",
    [
        "    counters: {spent: 4.9}\n    expect: pass",
        "    counters: {spent: 4.91}\n    expect: hold",
        FIFTY + "      - {expect: hold, rule: budget}",
        FIFTY + "      - {expect: pass, owner: sales}",
        FIFTY + "      - {expect: hold, after: 59m}\n      - {expect: pass, after: 2m}",
        "    calls: [{args: {amount: 6}, expect: hold}, {args: {amount: 5}, expect: pass}]",
        "    counters: {spent: 5}\n    calls: [{expect: hold}, {expect: pass, after: 61m}]",
    ],
    ids=range(7),
)
def test_examples_set_counters_or_build_them_up(rest):
    result = check(BUDGET + rest)
    assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (FIFTY + "      - {expect: pass}", "line 62: example 1, call 51: expected pass, got hold"),
        ("    expect: abstain", "expected abstain, got pass"),
        ("    expect: pass\n    counters: {spnt: 1}", "did you mean 'spent'"),
        ("    expect: pass\n    counters: {spent: -1}", "a number from 0 up"),
        ("    expect: pass\n    counters: {spent: x}", "a number from 0 up"),
        ("    expect: pass\n    now: 2031-05-06", "now must be a time such as"),
        ("    expect: pass\n    now: 2031-02-30T00:00:00Z", "now must be a time such as"),
        ("    expect: pass\n    after: 1h", "after belongs on one of"),
        ("    expect: pass\n    agent_id: sales-1", "not among the policy's agents"),
        ("    calls: [{rule: budget}]", "call 1: expect is missing"),
        ("    calls: [{expect: pass, counters: {spent: 1}}]", "counters belongs beside"),
        ("    calls: [{expect: pass, arg: 1}]", "did you mean 'args'"),
        ("    expect: pass\n    calls: [{}, {now: 2001-01-01T00:00:00Z}]", "in order of time"),
        ("    expect: pass\n    now: 9999-01-01T00:00:00Z\n    calls: [{after: 999d}]", "9999"),
    ],
    ids=range(14),
)
def test_a_wrong_example_is_refused(rest, cause):
    result = check(BUDGET + rest)
    assert result.exit_code == 3
    assert cause in result.stderr


def test_an_example_without_a_time_has_a_fixed_one():
    rule = "{id: a, when: 'now == timestamp(\"2029-01-01T12:00:00Z\")', then: pass}"
    assert check(f"rules: [{rule}]\nexamples: [{{tool: t, expect: pass}}]").exit_code == 0


async def test_the_support_starter_is_the_same_policy_once_it_is_stored(evaluator):
    policy = await evaluator.load(starter("support"))
    assert (await evaluator.load(policy.document)).digest == policy.digest

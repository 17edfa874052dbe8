import asyncio
import json
import logging
import random
from contextlib import suppress

import pytest

from vigil.errors import Unavailable
from vigil.gate.policy import NO_POLICY, Call, workers
from vigil.gate.policy.cel.library import cel

MATCHES, MISSES, FAILS = "alert", "pass", "hold"
LISTS = {"names": ["a", "b"], "ids": [2**63 + 1, 1]}


@pytest.mark.parametrize(
    ("when", "args", "expected"),
    [
        ("args.n > 1000", {"n": "5000"}, FAILS),
        ("args.n == 1000", {"n": "1000"}, FAILS),
        ("args.n != true", {"n": 1}, FAILS),
        ("args.n == 1000", {"n": 1000.0}, MATCHES),
        ("args.n == 1000", {"n": None}, MISSES),
        ("args.a == args.b", {"a": 2**70, "b": 2**70 + 1}, FAILS),
        ("args.n <= 1000", '{"n": 1000.00000000000000001}', FAILS),
        ("args.n <= 1000", {"n": 999.99, "unread": 2**70}, MATCHES),
        ("args.n in lists.ids", {"n": 2**63 + 2}, MISSES),
        ("args.n in lists.ids", {"n": True}, FAILS),
        ("args.n in lists.names", {"n": ["a"]}, FAILS),
        ('args.s.contains("rm")', {"s": "ls\0rm"}, MATCHES),
        ('args.s.matches("^ls$")', {"s": "ls\n"}, MISSES),
        ("size(args.s) == 2 && args.s.size() == 2", {"s": "é😀"}, MATCHES),
        ('lower(args.s) == "é"', {"s": "É"}, MATCHES),
        ("type(args.s) == string", {"s": "x"}, MATCHES),
        ('"s" in args && has(args.m.k)', {"s": 1, "m": {"k": None}}, MATCHES),
        ("args.l.map(x, x.n).exists(args, args == -2)", {"l": [{"n": -2}]}, MATCHES),
        ("args.missing", {}, FAILS),
        ("args.n", {"n": 1}, FAILS),
        ("args.missing && false", {}, MISSES),
    ],
)
async def test_a_rule_is_right_or_fails(one_rule, when, args, expected):
    assert (await one_rule(when, args, lists=LISTS)).status == expected


@pytest.mark.parametrize(
    ("then", "status"), [("pass", "hold"), ("deny", "deny"), ("collapse", "deny")]
)
async def test_a_failure_names_the_rule_and_no_value(one_rule, caplog, then, status):
    caplog.set_level(logging.DEBUG)
    verdict = await one_rule("host(args.url) == 'x'", {"url": "http://4242.1"}, then)
    assert (verdict.status, verdict.rule) == (status, "only")
    assert verdict.reason.startswith("t: rule only failed")
    assert "4242" not in verdict.reason + caplog.text


async def test_without_a_policy_everything_is_held(evaluator):
    verdict = await evaluator.judge(NO_POLICY, Call("a", "t", {}, {}), 1.0)
    assert verdict.status == "hold"
    assert "no policy is set" in verdict.reason


@pytest.mark.parametrize(("last", "expected"), [(1, MATCHES), (-1, MISSES)])
async def test_a_large_call_gets_its_true_verdict(one_rule, last, expected):
    assert (await one_rule("args.l.all(x, x > 0)", {"l": [1] * 9000 + [last]})).status == expected


async def test_a_runaway_rule_fails_and_holds_up_nobody(one_rule):
    cubic = "args.l.all(x, args.l.all(y, args.l.all(z, x + y + z > 0)))"
    costly = asyncio.create_task(one_rule(cubic, {"l": [1] * 400}, "pass"))
    await asyncio.sleep(0.05)
    assert (await one_rule("args.n == 1", {"n": 1})).status == MATCHES
    assert not costly.done()
    assert (await costly).status == "hold"
    assert "too costly" in costly.result().reason


async def test_a_rule_that_multiplies_its_input_is_not_run_in_the_server(one_rule, monkeypatch):
    monkeypatch.setattr(workers, "DEADLINE_SECONDS", 0)
    with pytest.raises(Unavailable, match="no worker process"):
        await one_rule("[args.s].map(a, a + a).size() == 1", {"s": "x"})


ATOMS = [
    'tool == "a"', 'tool != "b"', 'tool.startsWith("a")', 'tool in ["b", "ab"]', "tool",
    "tool in lists.names", 'agent_id == "a"', "int(tool) > 0", "true", "false", "bii < 0.5",
    "args.n > 1", "args.n - 1 - 1 < 2 * -1 + 2", "args.n", "has(args.n)", 'args.s.matches("^a+$")',
    'args["s"] in lists.names', "lists.names.exists(x, args.s.endsWith(x))",
]  # fmt: skip
STATUSES = ["pass", "alert", "hold", "deny", "collapse"]


def expression(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(ATOMS)
    form = rng.choice(["{} && {}", "({} && {})", "{} || {}", "({} || {}) && {}", "!({})"])
    form = form if rng.random() < 0.9 else "({} ? {} : {})".replace("? {}", "? ({})")
    return form.format(*(expression(rng, depth - 1) for _ in range(3)))


def plainly(rule, variables):
    """The rule as written, on all of the data, by the library alone."""
    with suppress(Exception):
        if isinstance(answer := cel.evaluate(rule["when"], variables), bool):
            return rule["then"] if answer else None
    return "deny" if rule["then"] in ("deny", "collapse") else "hold"


async def test_shortcuts_agree_with_plain_evaluation_of_every_rule(evaluator):
    rng = random.Random(1)
    seen = set()
    for _ in range(200):
        rules = [
            {"id": f"r{n}", "when": expression(rng, 3), "then": rng.choice(STATUSES)}
            for n in range(rng.randint(1, 4))
        ]
        policy = await evaluator.load(json.dumps({"lists": LISTS, "rules": rules}).encode())
        for _ in range(12):
            args = {"n": rng.choice([0, 2, True, "2"]), "s": rng.choice(["a", "aa", "cb", ""])}
            args = {key: value for key, value in args.items() if rng.random() < 0.8}
            agent, tool, bii = rng.choice("ab"), rng.choice(["a", "b", "ab", "1"]), rng.random()
            variables = {"agent_id": agent, "tool": tool, "args": args, "bii": bii, "lists": LISTS}
            outcomes = filter(None, (plainly(rule, variables) for rule in rules))
            expected = max(outcomes, key=STATUSES.index, default="hold")
            verdict = await evaluator.judge(policy, Call(agent, tool, args, {}), bii)
            assert verdict.status == expected, (rules, variables)
            seen.add(expected)
    assert seen == set(STATUSES)

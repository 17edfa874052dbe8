"""A settled assessment agrees with a plain reading of the whole policy, in fractions."""

import json
import operator
import pickle
import random
from decimal import Decimal
from fractions import Fraction

import pytest

from vigil.gate.policy import Call

ORDER = [None, "pass", "alert", "ask", "hold", "deny", "collapse"]
NUMBERS = ["0", "1", "2", "3", "0.1", "0.2", "0.3", "1.5"]
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARISONS |= {"==": operator.eq, "!=": operator.ne}


def strictly(function, *operands):
    """An expression is its text and a function of the facts, which gives None if it fails."""

    def value(facts):
        values = [operand(facts) for operand in operands]
        return None if any(each is None for each in values) else function(*values)

    return value


def fact(name, kind):
    return name, lambda facts: facts[name] if type(facts.get(name)) is kind else None


def choice(chance, depth, branch):
    (a, test), (b, then), (c, otherwise) = (f(chance, depth) for f in (condition, branch, branch))
    branches = {True: then, False: otherwise, None: lambda facts: None}
    return f"({a} ? {b} : {c})", lambda facts: branches[test(facts)](facts)


def number(chance, depth):
    kind = chance.randrange(7 if depth else 3)
    if kind == 0:
        text = chance.choice(NUMBERS)
        return text, lambda facts: Fraction(text)
    if kind < 3:
        return fact(chance.choice(["args.x", "args.y", "counters.a", "counters.keyed"]), Fraction)
    if kind == 3:
        return choice(chance, depth - 1, number)
    (a, left), (b, right) = number(chance, depth - 1), number(chance, depth - 1)
    if kind == 4:
        return f"(-{a})", strictly(operator.neg, left)
    sign = chance.choice(list(ARITHMETIC))
    return f"({a} {sign} {b})", strictly(ARITHMETIC[sign], left, right)


def condition(chance, depth):
    kind = chance.randrange(9 if depth else 4)
    if kind == 0:
        return fact(chance.choice(["args.flag", 'tool == "sh"']), bool)
    if kind == 1:
        return fact(f'command.program == "{chance.choice("pq")}"', bool)
    if kind < 5:
        name, counter = fact(chance.choice(["counters.a", "counters.b"]), Fraction)
        (a, left), (b, right) = number(chance, depth), number(chance, 0)
        sign = chance.choice(list(COMPARISONS))
        total = strictly(operator.add, left, counter)
        return f"{a} + {name} {sign} {b}", strictly(COMPARISONS[sign], total, right)
    if kind == 5:
        return choice(chance, depth - 1, condition)
    (a, left), (b, right) = condition(chance, depth - 1), condition(chance, depth - 1)
    if kind == 6:
        return f"!({a})", strictly(operator.not_, left)
    decisive = kind == 7

    def joined(facts):
        values = {left(facts), right(facts)}
        return decisive if decisive in values else None if None in values else not decisive

    return f"({a} {'||' if decisive else '&&'} {b})", joined


def expected(default, rules, facts, programs):
    """Each (status, rule, failed) that the policy finds."""
    found = set()
    for program in programs or [None]:
        seen = facts | {f'command.program == "{name}"': name == program for name in "pq"}
        here = set()
        for name, (text, value), then in rules:
            answer = value(seen) if program or "command" not in text else False
            if answer is None:
                failure = "deny" if then in ("deny", "collapse") else "hold"
                here.add((max(failure, default, key=ORDER.index), name, True))
            elif answer:
                here.add((then, name, False))
        found |= here or {(default, None, False)}
    return found


@pytest.mark.parametrize("seed", range(4))
async def test_settling_agrees_with_a_reference(evaluator, seed):
    chance, outcomes = random.Random(seed), set()
    for _ in range(60):
        default = chance.choice(ORDER[:-1])
        rules = [
            (f"r{at}", condition(chance, chance.randint(0, 3)), chance.choice(ORDER[1:]))
            for at in range(chance.randint(1, 3))
        ]
        document = {
            "default": default or "abstain",
            "shell": {"sh": "text"},
            "counters": {"a": {}, "b": {}, "keyed": {"when": "false", "per": "args.key"}},
            "rules": [{"id": name, "when": text, "then": then} for name, (text, _), then in rules],
        }
        policy = await evaluator.load(json.dumps(document).encode())
        for _ in range(6):
            programs = chance.choices("pqr", k=chance.randrange(4))
            args = {name: chance.choice([*map(Decimal, NUMBERS), 2, "2", None]) for name in "xy"}
            args |= {
                "flag": chance.choice([True, False, True, False, 1]),
                "text": ";".join(programs),
            }
            args["key"] = chance.choice(["k", "k", "k", None])
            call = Call("a", "sh" if programs else "other", args, {})
            assessment = pickle.loads(pickle.dumps(await evaluator.assess(policy, call, 1.0)))
            for _ in range(4):
                values = {name: Decimal(chance.choice(NUMBERS)) for name in document["counters"]}
                facts = {f"counters.{name}": value for name, value in values.items()}
                facts |= {f"args.{name}": args[name] for name in "xy"}
                facts = {k: Fraction(v) for k, v in facts.items() if type(v) in (int, Decimal)}
                facts |= {"args.flag": args["flag"], 'tool == "sh"': bool(programs)}
                if args["key"] is None:
                    del facts["counters.keyed"]
                found = expected(default, rules, facts, programs)
                status = max((status for status, _, _ in found), key=ORDER.index)
                verdict = assessment.settle(
                    {use.name: values[use.name] for use in assessment.counters}
                )
                assert (verdict and verdict.status) == status, (document, args, values)
                outcomes.add(status)
                if status in ("ask", "hold"):
                    objections = {(one.status, one.rule, one.failed) for one in verdict.objections}
                    assert objections == {one for one in found if one[0] in ("ask", "hold")}
    assert outcomes == set(ORDER)

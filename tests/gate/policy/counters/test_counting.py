"""What a call adds to a counter, under which key, and what a rule may do with the value."""

import json
from decimal import Decimal

import pytest

from vigil import jsontext
from vigil.errors import Invalid
from vigil.gate.policy import Call, Reading

SPENT = {"when": 'tool == "pay"', "add": "args.amount", "per": "args.to"}


@pytest.fixture
def assess(evaluator):
    async def assess(args="{}", counter=SPENT, when=None, tool="pay", call=None, **fields):
        rules = [{"id": "limit", "when": when, "then": "hold", "grant": '"paying"'}] if when else []
        document = {"default": "pass", "counters": {"spent": counter}, "rules": rules} | fields
        policy = await evaluator.load(json.dumps(document).encode())
        call = call or Call("a", tool, jsontext.parse(args.encode()), {})
        return await evaluator.assess(policy, call, 1.0)

    return assess


def settled(assessment, spent=0):
    return assessment.settle({use.name: Decimal(spent) for use in assessment.counters})


BAD_AMOUNTS = [
    "-1",
    "-0.01",
    '"5"',
    "true",
    "null",
    "[1]",
    "1e30",
    "1e-31",
    "1e999999",
    "1e-999999",
]
BAD_AMOUNTS += ["0." + "1" * 10_000, "1" * 10_000 + ".0", "9" * 4000]
BAD_KEYS = ["null", '""', '" "', "true", "1.5", '["a"]', "{}", json.dumps("k" * 2**20)]


async def test_a_call_that_cannot_be_counted_is_denied(assess):
    calls = [f'{{"amount": {amount}, "to": "a"}}' for amount in BAD_AMOUNTS]
    calls += [f'{{"amount": 1, "to": {key}}}' for key in BAD_KEYS]
    for args in [*calls, '{"amount": 1}', '{"to": "a"}']:
        assessment = await assess(args, default="abstain")
        verdict = settled(assessment)
        assert (verdict.status, assessment.additions(False)) == ("deny", []), args[:60]
        assert "the counter spent cannot count it" in verdict.reason
    assert settled(await assess(tool="look")).status == "pass"


@pytest.mark.parametrize(
    ("counter", "cause"),
    [
        ({"when": "args.kind == 1"}, "its `when` failed"),
        ({"when": 'tool == "pay\u200b"'}, "its `when` failed"),
        ({"per": "conversation"}, "context.conversation_id is missing"),
        ({"per": "owner"}, "the agent has no owner"),
    ],
)
async def test_the_reason_says_why_a_call_cannot_be_counted(assess, counter, cause):
    verdict = settled(await assess(counter=counter))
    assert verdict.status == "deny"
    assert cause in verdict.reason


@pytest.mark.parametrize(
    ("add", "amount", "added"),
    [
        ("args.amount", "0.1000000000000000055", "0.1000000000000000055"),
        ("args.amount", "5." + "0" * 10_000, "5"),
        ("args.amount", "5e2", "500"),
        ("args.amount + 0.2", "0.1", "0.3"),
        ("args.amount * 1.1", "3", "3.3"),
        ("double(args.amount)", '"19.99"', "19.99"),
        ("has(args.tip) ? args.tip : size(args.amount)", "[1, 2]", "2"),
    ],
    ids=lambda value: value[:20],
)
async def test_an_amount_is_exact_and_short(assess, add, amount, added):
    [use] = (await assess(f'{{"amount": {amount}}}', {"add": add})).additions(False)
    assert str(use.add) == added


async def test_keys_tell_apart_what_they_should(assess):
    async def key(per, agent="a", to=1, conversation="c", owner="o", tool="t"):
        call = Call(agent, tool, {"to": to}, {"conversation_id": conversation}, None, owner)
        assessment = await assess(counter={"per": per}, call=call)
        assert bool(assessment.additions(asked=True)) == (per in ("agent", "conversation"))
        return assessment.counters[0].key

    changes = {"agent": "b", "to": 2, "conversation": "d", "owner": "p"}
    for per, telling in [
        ("agent", {"agent"}),
        ("conversation", {"agent", "conversation"}),
        ("owner", {"owner"}),
        ("org", set()),
        ("args.to", {"to"}),
    ]:
        usual = await key(per)
        assert {n for n, v in changes.items() if await key(per, **{n: v}) != usual} == telling
    alike = [42, Decimal("42.0"), "42", " 42\n", "4\u200b2", "\uff142"]
    assert len({await key("args.to", to=to) for to in alike}) == 1
    assert await key("tool", tool="mcp__a__b.c") == await key("tool", tool="mcp__a__b_c")


async def test_a_rule_fails_on_a_missing_key_only_if_it_needs_the_counter(assess):
    verdict = settled(await assess(tool="look", when="counters.spent > 5"))
    assert (verdict.status, verdict.objections[0].failed) == ("hold", True)
    assert "it reads the counter spent, and its key is missing" in verdict.reason
    unneeded = await assess(tool="look", when="counters.spent > 5 && has(args.to)")
    assert (settled(unneeded).status, unneeded.counters) == ("pass", ())


async def test_what_depends_on_a_counter_shows_its_value_and_offers_no_grant(assess):
    args = '{"amount": 1, "to": "a"}'
    [by_rule] = settled(await assess(args, when="counters.spent > 5"), 6).objections
    under = [{"id": "under", "when": "counters.spent <= 5", "then": "pass"}]
    [by_default] = settled(
        await assess(args, default="hold", grant='"x"', rules=under), 6
    ).objections
    for objection in (by_rule, by_default):
        assert (objection.grant, objection.counters) == (None, (Reading("spent", 6),))
    [regardless] = settled(await assess(args, when="has(args.to) || counters.spent > 5")).objections
    assert regardless.grant is None


async def test_many_parts_leave_little_to_do_under_the_lock(assess):
    args = json.dumps({"text": ";".join(f"curl {at}" for at in range(900))})
    when = 'command.program == "curl" && counters.spent > '
    alike = await assess(args, {}, when + "0", shell={"pay": "text"})
    assert [settled(alike, spent).status for spent in (0, 1)] == ["pass", "hold"]
    assert len(alike.clauses) == 2
    distinct = await assess(args, {}, when + "int(command.args[0])", shell={"pay": "text"})
    assert "too costly" in settled(distinct).reason
    assert len(distinct.clauses) < 250


@pytest.mark.parametrize(
    ("when", "advice"),
    [
        ("counters.spnt > 1", "did you mean 'spent'"),
        ("counters.spent", "so compare it"),
        ("counters.spent / 2 > 1", "multiply the other side"),
        ("counters.spent % 2 == 1", "can only be added, subtracted"),
        ("int(counters.spent) > 1", "can only be added, subtracted"),
        ("counters.spent in [1, 2]", "counters.a == 1 ||"),
        ("has(counters.spent)", "always has a value"),
        ("args.all.exists(x, x > counters.spent)", "compare it outside"),
        ("counters[args.name] > 1", "by its name"),
        ("counters.spent.total > 1", "by its name"),
        ('counters.spent > "5"', "is not a number"),
        ("counters.spent > 1e40", "at most 30 digits"),
        ("counters.spent > 1 && arg.x", "unknown variable 'arg'"),
        ('counters.spent > 1 && args.x.matches("(")', "bad regular expression"),
    ],
)
async def test_a_use_that_cannot_be_exact_is_refused_with_advice(assess, when, advice):
    with pytest.raises(Invalid, match="rule 'limit'") as refusal:
        await assess(when=when)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("counters:\n  a:\n    when: command.name == 'x'", "line 3: counter 'a': a counter counts"),
        ("counters: {a: {add: size(command.args)}}", "cannot read `command`"),
        ("counters: {a: {per: file.path}}", "cannot read `file`"),
        ("counters: {a: {add: counters.a}}", "only a rule's `when`"),
        ("counters: {a: {}}\ngrant: string(counters.a)", "only a rule's `when`"),
        ("counters: {a: {add: -1}}", "cannot be negative"),
        ("counters: {a: {per: agnet}}", "did you mean 'agent'"),
        ("counters: {a: {per: 5}}", "unknown per"),
        ("counters: {a: {over: 1w}}", "is not a duration"),
        ("counters: {a: {window: 1h}}", "unknown field 'window'"),
        ("counters: {paid-out: {}}", "one word"),
        ("counters: [a]", "counters must map"),
        ("agents: []", "leave it out to cover all"),
        ("agents: support-*", "must be a list"),
        ('agents: ["bot-?"]', "only wildcard is *"),
        ('agents: ["bot\u200b"]', "invisible"),
        ("mode: dry", "enforce, shadow"),
        ("rules: [{id: a, when: 'true', then: abstain}]", "then must be one of"),
    ],
)
async def test_a_wrong_field_is_refused(evaluator, source, cause):
    with pytest.raises(Invalid) as refusal:
        await evaluator.load(source.encode())
    assert cause in str(refusal.value)


async def test_a_policy_cannot_leave_unbounded_work_for_the_lock(assess):
    when = " || ".join(["counters.spent > 1"] * 150)
    with pytest.raises(Invalid, match="at most 10,000 terms"):
        await assess(rules=[{"id": f"r{at}", "when": when, "then": "hold"} for at in range(23)])


async def test_a_costly_counter_is_counted_in_a_worker(assess):
    args = json.dumps({"text": "x" * 100_000})
    assessment = await assess(args, {"add": "size(args.text)"})
    assert (settled(assessment).status, assessment.counters[0].add) == ("pass", 100_000)


async def test_a_loop_may_still_name_its_variable_now_or_counters(one_rule):
    when = "args.x.all(now, args.x.exists(counters, counters > now - 1))"
    assert (await one_rule(when, {"x": [1, 2]})).status == "alert"


async def test_saying_what_is_usual_leaves_the_digest_alone(evaluator):
    short = await evaluator.load(b"default: pass")
    assert (
        short.document
        == b'{"default":"pass","hold_timeout":"1h","lists":{},"rules":[],"examples":[]}'
    )
    assert (
        await evaluator.load(b"default: pass\nmode: enforce\ncounters: {}")
    ).digest == short.digest

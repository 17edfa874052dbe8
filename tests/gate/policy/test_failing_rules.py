"""A rule that cannot be sure fails, and a failure never lets a call through."""

import json
import random

import pytest

from tests.support.commands import run
from vigil.gate.policy import Call

pytestmark = pytest.mark.one_engine


@pytest.mark.parametrize(
    ("default", "then", "expected"),
    [
        ("pass", "pass", "hold"),
        ("deny", "pass", "deny"),
        ("deny", "hold", "deny"),
        ("collapse", "deny", "collapse"),
    ],
)
def test_a_failing_rule_is_never_milder_than_the_default(decide, default, then, expected):
    decision = decide(default, ("args.amount <= 100", then))("pay", amount="5000")
    assert decision["gate_status"] == expected
    assert "rule r0 failed" in decision["reason"]


LOOKALIKES = [
    ("Acme\xa0Ltd", "Acme Ltd"),
    ("Acme\u202fLtd\xa0", "Acme Ltd"),
    ("Ac\u200bme Ltd", "Acme Ltd"),
    ("\ufeffAcme\xad Ltd", "Acme Ltd"),
    ("Cafe\u0301 Ltd", "Caf\xe9 Ltd"),
    ("O\u2019Neil\u2011Smith", "O'Neil-Smith"),
    ("\uff21cme", "Acme"),
]
WHOLE = [
    "args.to in lists.names",
    'args.to in ["NAME"]',
    'args.to in {"NAME": 1}',
    '"NAME" == args.to',
    '!(args.to != "NAME")',
    '[args.to] == ["NAME"]',
    '"NAME" in [args.to]',
    "lists.names.exists(name, name == args.to)",
    'lower(args.to) == lower("NAME")',
]
PARTS = [
    'args.to.contains("NAME")',
    'args.to.startsWith("NAME")',
    'args.to.endsWith("NAME")',
    'args.to.matches("^NAME$")',
    "lists.names.exists(name, mentions(args.to, name))",
    'within("/" + args.to + "/x", "/NAME")',
]


def test_a_deny_list_stops_a_lookalike_and_an_allow_list_does_not_pass_it(decide):
    lists = {"names": ["Acme\xa0Ltd", 12345]}
    for default, then, listed, unlisted in [
        ("pass", "deny", "deny", "pass"),
        ("deny", "pass", "pass", "deny"),
    ]:
        submit = decide(default, ("args.to in lists.names", then), lists=lists)
        payees = ["Acme Ltd", "Acme  Ltd\0\n", "12345", "Acme\xa0Ltd", "Other Ltd"]
        statuses = [submit("pay", to=payee)["gate_status"] for payee in payees]
        assert statuses == ["deny", "deny", "deny", listed, unlisted]
    assert "look-alike" in submit("pay", to="Acme Ltd")["reason"]


@pytest.mark.parametrize("when", WHOLE + PARTS)
async def test_every_comparison_fails_on_a_lookalike(one_rule, when):
    for odd, usual in LOOKALIKES:
        if when in PARTS and odd.endswith("\xa0"):
            continue  # a space at the end of a part counts
        for written, sent in [(odd, usual), (usual, odd)]:
            rule, lists = when.replace("NAME", written), {"names": [written]}
            outcomes = [
                (await one_rule(rule, {"to": to}, lists=lists)).status
                for to in (written, sent, "Ötherwise")
            ]
            assert outcomes[::2] == ["alert", "pass"], (written, sent)
            assert outcomes[1] == "hold" or (written in sent and outcomes[1] == "alert")


def test_a_tool_or_a_field_with_an_invisible_character_still_denies(decide):
    for when in ('tool == "mcp__a__wipe\u200b"', '"force\u200b" in args'):
        assert decide("pass", (when, "deny"))("mcp__a__wipe", force=1)["gate_status"] == "deny"


@pytest.mark.parametrize(
    "when",
    [
        'args.a.contains("\u200b")',
        'args.a.contains("\u2014")',
        'args.a.matches("[\u200b-\u200f]|\xa0")',
        'args.a.contains("cafe")',
        'mentions("cafe\u0301", "cafe" + args.empty)',
        "args.a == args.b",
        'args.space == ""',
    ],
)
async def test_a_difference_that_the_rule_is_about_is_no_failure(one_rule, when):
    args = {"a": "a - café", "b": "a -  café", "empty": "", "space": " "}
    assert (await one_rule(when, args)).status == "pass"


async def test_a_pass_rule_passes_only_the_exact_text(evaluator):
    rng = random.Random(1)

    def text():
        return "".join(rng.choices("a \xa0\u200b\u0301\xe1", k=rng.randint(1, 3)))

    for _ in range(60):
        names = [text() for _ in range(8)]
        rules = [{"id": "known", "when": "args.to in lists.names", "then": "pass"}]
        policy = await evaluator.load(
            json.dumps({"lists": {"names": names}, "rules": rules}).encode()
        )
        for to in [text() for _ in range(20)]:
            verdict = await evaluator.judge(policy, Call("a", "t", {"to": to}, {}), 1.0)
            assert (verdict.status == "pass") == (to in names)


def test_a_policy_with_odd_characters_keeps_its_digest():
    source = 'lists: {a: ["Acme\xa0Ltd"]}\nrules: [{id: a, when: tool == "x\u200by", then: deny}]'
    assert "sha256:819ab7bf9adfec7f" in run({}, "policy", "check", "-", input=source).stdout

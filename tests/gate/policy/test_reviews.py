"""Loading a `review`, and which reviews a call's objections carry."""

import json

import pytest

from tests.support.commands import run
from vigil.errors import Invalid
from vigil.gate.policy import Call
from vigil.gate.policy.cel.runtime import BRIEF

RULE = "rules: [{id: r, when: 'true', then: %s, review: %s}]"
POLICY = b"""
default: hold
review: {by: [top]}
shell: {Bash: command}
counters: {calls: {per: agent}}
rules:
  - {id: plain, when: 'command.program == "push"', then: hold}
  - {id: large, when: 'tool == "pay" && args.amount > 5', then: hold, review: {by: [finance]}}
  - {id: deploy, when: 'command.program == "deploy"', then: hold, review: {by: [ops]}}
  - {id: small, when: 'tool == "tip" && args.amount < 5', then: pass}
  - id: budget
    when: tool == "buy" && counters.calls + args.amount > 5
    then: hold
    review: {by: [buyers]}
"""


def groups(verdict):
    return {name for one in verdict.objections for review in one.reviews for name in review.by}


@pytest.mark.parametrize(
    ("then", "review", "cause"),
    [
        ("ask", "{by: [a]}", "belongs on a rule with `then: hold`"),
        ("pass", "{by: [a]}", "belongs on a rule with `then: hold`"),
        ("hold", "null", "write it as in"),
        ("hold", "{by: null}", "by must be a list"),
        ("hold", "{by: []}", "by must be a list"),
        ("hold", "{by: finance}", "by must be a list"),
        ("hold", "{by: [7]}", "put it in quotes"),
        ("hold", '{by: ["a\\u200b"]}', "invisible"),
        ("hold", "{approval: 2}", "approvals"),
        ("hold", "{approvals: 0}", "whole number"),
        ("hold", "{approvals: true}", "whole number"),
        ("hold", "{by: [owner], approvals: 2}", "one owner"),
    ],
)
async def test_a_doubtful_review_is_refused(evaluator, then, review, cause):
    with pytest.raises(Invalid, match=f"line 1: rule 'r': .*{cause}"):
        await evaluator.load((RULE % (then, review)).encode())


async def test_the_stored_form_loads_again_and_each_review_has_its_own_digest(evaluator):
    digests = []
    for review in ("{approvals: 1}", "{approvals: 2}", "{by: [a, b]}", "{by: [b, a, a]}"):
        policy = await evaluator.load((RULE % ("hold", review)).encode())
        assert (await evaluator.load(policy.document)).digest == policy.digest
        digests.append(policy.digest)
    assert len(set(digests)) == 3 and digests[2] == digests[3]
    assert (
        b"review"
        not in (await evaluator.load(b"rules: [{id: r, when: 'true', then: hold}]")).document
    )


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("pay", {"amount": 9}, {"finance"}),
        ("pay", {"amount": 1}, {"top"}),
        ("pay", {"amount": "9"}, {"finance", "top"}),
        ("tip", {"amount": "9"}, {"top"}),
        ("buy", {"amount": 9}, {"buyers"}),
        ("buy", {"amount": 1}, {"top"}),
        ("buy", {"amount": "9"}, {"buyers", "top"}),
        ("Bash", {"command": "push"}, set()),
        ("Bash", {"command": "push; $program"}, {"ops", "top"}),
        ("Bash", {"command": "deploy '"}, {"ops", "top"}),
        ("Bash", {"command": "".join(f"push {n};" for n in range(150)) + "deploy"}, {"ops"}),
    ],
)
async def test_no_failure_or_overflow_sheds_a_review(evaluator, tool, args, expected):
    verdict = await evaluator.judge(await evaluator.load(POLICY), Call("a", tool, args, {}), 1)

    assert (verdict.status, groups(verdict)) == ("hold", expected)


async def test_a_call_too_costly_for_one_rule_keeps_the_reviews_of_later_ones(evaluator):
    policy = await evaluator.load(b"""
rules:
  - {id: first, when: args.a > 1, then: hold}
  - {id: later, when: args.b > 1, then: hold, review: {by: [finance]}}
""")

    assessment, complete = policy.assess(Call("a", "t", {}, {}), 1, BRIEF._replace(work=0))

    assert not complete and groups(assessment.settle({})) == {"finance"}


@pytest.mark.one_engine
def test_a_baselines_top_level_review_serves_a_call_that_nothing_decides(vigil):
    vigil.put("/policy", "{default: abstain, review: {by: [top]}}")
    held = vigil.agent().post("/actions", {"tool": "pay", "args": {}})

    [needed] = vigil.get(f"/actions/{held['action_id']}")["approval"]["requirements"]
    assert needed["by"] == ["top"]


def test_policy_test_counts_the_calls_of_each_review(tmp_path):
    policy, calls = tmp_path / "policy.yaml", tmp_path / "calls.jsonl"
    policy.write_bytes(POLICY)
    calls.write_text(
        "\n".join(json.dumps({"tool": "pay", "args": {"amount": n}}) for n in (1, 7, 8))
    )

    report = json.loads(run({}, "policy", "test", policy, "--calls", calls, "--json").stdout)

    counts = {row["review"]: row["calls"] for row in report["reviews"]}
    assert counts == {"1 person from finance": 2, "1 person from top": 1}
    assert "Must be approved by" in run({}, "policy", "test", policy, "--calls", calls).stdout

import itertools
import json
from fnmatch import fnmatchcase

import pytest

from vigil.gate.policy import NO_POLICY, Call, Opinion, combine, combined_status, covers
from vigil.gate.policy.model import STRICTNESS
from vigil.times import HOUR, MINUTE


@pytest.fixture
def opinion(evaluator):
    async def give(name, default, then=None, when="true", command="ls", **fields):
        rules = [{"id": f"{name}-rule", "when": when, "then": then}] if then else []
        document = {"default": default, "rules": rules, **fields}
        policy = await evaluator.load(json.dumps(document).encode())
        assessment = await evaluator.assess(policy, Call("a", "t", {"command": command}, {}), 1.0)
        return Opinion(name, assessment, assessment.settle({}))

    return give


async def test_the_strictest_wins_in_any_order_and_a_baseline_never_allows_more(opinion):
    teams = [await opinion(f"team-{status}", status) for status in STRICTNESS]
    baselines = [await opinion(f"base-{then}", "abstain", then) for then in (None, *STRICTNESS)]
    for count in range(4):
        for chosen in itertools.combinations(teams + baselines, count):
            ruling = combine("t", chosen)
            assert ruling == combine("t", chosen[::-1])
            said = [(one.verdict.status, one in baselines) for one in chosen if one.verdict]
            statuses = [status for status, _ in said]
            statuses += [] if any(one in teams for one in chosen) else ["hold"]
            assert ruling.verdict.status == max(statuses, key=STRICTNESS.get)
            assert ruling.verdict.status == combined_status(said)


async def test_a_hold_has_every_policys_objections_and_the_shortest_of_their_timeouts(opinion):
    opinions = [
        await opinion("a", "hold", hold_timeout="2h"),
        await opinion("b", "abstain", "hold", hold_timeout="3h"),
        await opinion("c", "pass", "ask", hold_timeout="5m"),
        await opinion("d", "pass", hold_timeout="1s"),
    ]
    verdict, policy, digest, timeout = combine("t", opinions)
    assert (verdict.rule, policy, timeout) == ("b-rule", "b", 5 * MINUTE)
    assert digest == opinions[1].assessment.digest
    assert {(one.policy, one.policy_digest, one.rule) for one in verdict.objections} == {
        (one.policy, one.assessment.digest, one.verdict.rule) for one in opinions[:3]
    }


async def test_a_call_that_only_a_baseline_covers_keeps_a_hold_that_no_grant_lifts(opinion):
    assert combine("t", [])[1:] == (None, NO_POLICY.digest, HOUR)
    ruling = combine("t", [await opinion("base", "abstain", "pass", hold_timeout="5m")])
    assert (ruling.verdict.status, *ruling[1:]) == ("hold", None, NO_POLICY.digest, 5 * MINUTE)
    ruling = combine("t", [await opinion("base", "abstain", "hold")])
    assert [one.policy for one in ruling.verdict.objections] == ["base", None]


async def test_a_baseline_that_cannot_be_sure_does_not_abstain(opinion):
    shell = {"shell": {"t": "command"}, "when": 'command.program == "rm"'}
    assert (await opinion("b", "abstain", "deny", **shell)).verdict is None
    for command, status in [("ls; rm x", "deny"), ("ls '", "hold"), ("$x y", "hold")]:
        said = await opinion("b", "abstain", "deny", command=command, **shell)
        assert said.verdict.status == status
    for then, status in [("pass", "hold"), ("ask", "hold"), ("collapse", "deny")]:
        said = await opinion("b", "abstain", then, when="args.missing > 1")
        assert said.verdict.status == status


def test_a_policy_covers_the_agents_that_its_globs_match():
    def words(letters):
        return ["".join(word) for n in range(6) for word in itertools.product(letters, repeat=n)]

    for glob, agent_id in itertools.product(words("ab*"), words("ab")):
        assert covers([glob], agent_id) == fnmatchcase(agent_id, glob), (glob, agent_id)
    assert covers([], "any") and not covers(["A*"], "any")

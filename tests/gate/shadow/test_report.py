import random
from collections import Counter

import pytest

from tests.support.api import Api
from tests.support.shadow import call, enforce, paused, push, report, rule

ORDER = ["pass", "alert", "ask", "hold", "deny"]


def changes(found, kind):
    return {
        (one["rule"], one["was"], one["would_be"], one["replaced_rule"]): one["calls"]
        for one in found[kind]
    }


def test_beside_the_others_or_in_place_of_one(vigil):
    enforce(vigil, rule("old-limit", "args.amount > 100", "hold"))
    enforce(vigil, rule("ceiling", "args.amount > 900", "hold"), name="base", default="abstain")
    push(vigil, rule("no-cents", "args.amount < 1", "deny"))
    agent = vigil.agent()
    tiny = [call(agent, amount=0) for _ in range(7)]
    for amount in (50, 200, 300, 950):
        call(agent, amount=amount)

    beside, instead = report(vigil), report(vigil, "replaces=default")
    assert changes(beside, "stricter") == {("no-cents", "pass", "deny", None): 7}
    assert beside["stricter"][0]["action_ids"] == tiny[::-1][:5]
    assert (beside["looser"], beside["unchanged"], beside["judged"]) == ([], 4, 11)
    assert beside["enforcing"] == ["base", "default"]
    assert instead["stricter"] == beside["stricter"]
    assert changes(instead, "looser") == {(None, "hold", "pass", "old-limit"): 2}


@pytest.mark.one_engine
@pytest.mark.parametrize("seed", range(4))
def test_the_report_foretells_what_enforcing_the_policy_does(vigil, seed):
    chance, agent = random.Random(seed), vigil.agent()
    said = [
        {name: chance.choice([*ORDER, "", ""]) for name in ("default", "base", "candidate")}
        for _ in range(40)
    ]

    def rules(name):
        return [rule(f"{name}-{one}", f'args.{name} == "{one}"', one) for one in ORDER[1:]]

    def statuses(round):
        bodies = (
            {"tool": "t", "args": args | {"id": [round, at]}, "can_ask": at % 2 == 0}
            for at, args in enumerate(said)
        )
        return [agent.post("/actions", body)["gate_status"] for body in bodies]

    default = "abstain" if seed % 2 else "pass"
    if seed < 3:
        enforce(vigil, *rules("default"), default="hold" if seed else "pass")
        enforce(vigil, *rules("base"), name="base", default="abstain")
    push(vigil, *rules("candidate"), default=default)
    before = statuses(0)
    enforce(vigil, *rules("candidate"), name="candidate", default=default)
    outcomes = {"": statuses(1)}
    if seed < 3:
        vigil.delete("/policy?name=default")
        outcomes["replaces=default"] = statuses(2)

    for query, after in outcomes.items():
        found, foretold = report(vigil, query), Counter()
        for one in found["stricter"] + found["looser"]:
            foretold[one["was"], one["would_be"]] += one["calls"]
        actual = Counter(pair for pair in zip(before, after, strict=True) if pair[0] != pair[1])
        assert foretold == actual != {}


def test_with_no_enforcing_policy_every_call_was_held(vigil):
    push(vigil, name="default")
    call(vigil.agent())

    found = report(vigil, name="default")
    assert changes(found, "looser") == {(None, "hold", "pass", None): 1}
    assert found["enforcing"] == []


def test_each_version_has_its_own_report_and_its_own_pending_calls(vigil):
    enforce(vigil)
    agent = vigil.agent()
    with paused():
        first = push(vigil, default="deny")
        call(agent)
        push(vigil, default="hold", agents=["assistant"])
        for caller in (agent, agent, vigil.agent("uncovered")):
            call(caller)
        paths = [f"/policy/shadow?name=candidate{more}" for more in (f"&digest={first}", "")]
        assert [(one["pending"], one["judged"]) for one in map(vigil.get, paths)] == [
            (1, 0),
            (2, 0),
        ]

    assert changes(report(vigil), "stricter") == {(None, "pass", "hold", None): 2}
    assert changes(report(vigil, f"digest={first}"), "stricter") == {
        (None, "pass", "deny", None): 1
    }


def test_a_policy_key_reads_only_its_own_report_and_no_other_policys_name(vigil):
    enforce(vigil, rule("secret-rule", "true", "alert"), name="secret-name")
    wider = push(vigil)
    push(vigil, default="hold", agents=["assistant"])
    push(vigil, name="theirs", agents=["assistant"])
    bound = {"name": "team", "scopes": ["policy"], "policies": ["candidate"], "agents": ["a*"]}
    team, agent = Api(vigil.url, vigil.post("/keys", bound)["key"]), vigil.agent()
    call(agent)

    assert changes(report(team), "stricter") == {(None, "alert", "hold", None): 1}
    assert "secret" not in str(report(team))
    for key, query in [
        (team, "name=theirs"),
        (team, f"name=candidate&digest={wider}"),
        (team, "name=candidate&replaces=secret-name"),
        (agent, "name=candidate"),
    ]:
        assert key.request("GET", f"/policy/shadow?{query}").status == 403
    assert vigil.new_org("other").request("GET", "/policy/shadow?name=candidate").status == 404


@pytest.mark.one_engine
def test_a_wrong_name_is_not_reported_as_no_change(vigil):
    enforce(vigil)
    push(vigil)
    for query, status, cause in [
        ("", 404, "no policy named 'default' has had `mode: shadow`"),
        ("name=candidate&digest=sha256:0", 404, "with the digest sha256:0"),
        ("name=candidate&replaces=defualt", 422, "replaces: no policy named 'defualt'"),
    ]:
        reply = vigil.request("GET", f"/policy/shadow?{query}")
        assert reply.status == status and cause in reply.message

"""Using a release consults the counters, and stands only on the values that its reviewer saw."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.counters import budget, objections, pay, readings, spent
from tests.support.grants import entries, review
from tests.support.waiting import eventually

NEW_PAYEE = {"id": "new-payee", "when": "has(args.to)", "then": "hold", "grant": '"paying"'}


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", budget(500, "hold", [NEW_PAYEE]))
    return vigil.agent()


def all_at_once(agent, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda to: pay(agent, 100, to=to), range(count)))


@pytest.mark.parametrize("then", ["hold", "deny"])
def test_twenty_releases_for_another_rule_do_not_get_past_the_budget(vigil, agent, then):
    vigil.put("/policy", budget(500, then, [NEW_PAYEE]))
    held = all_at_once(agent, 20)
    assert [review(vigil, one).status for one in held] == [200] * 20

    answers = all_at_once(agent, 20)

    stopped = [answer for answer in answers if not answer["allowed"]]
    assert len(stopped) == 15 and spent(vigil, agent) == 500
    assert {answer["gate_status"] for answer in stopped} == {then}
    for answer in stopped if then == "hold" else ():
        assert answer["review"] == "pending" and readings(vigil, answer) == {"spent": 500}
        assert [one["rule"] for one in objections(vigil, answer)] == ["budget", "new-payee"]


def test_of_several_releases_over_the_budget_only_the_first_runs_on_what_was_shown(vigil, agent):
    pay(agent, 450)
    for held in all_at_once(agent, 5):
        assert readings(vigil, held) == {"spent": 450}
        review(vigil, held)

    answers = all_at_once(agent, 5)

    assert sum(answer["allowed"] for answer in answers) == 1
    assert len(entries(vigil, "releases.voided")) == 4
    to, again = next(one for one in enumerate(answers) if not one[1]["allowed"])
    assert again["review"] == "pending" and readings(vigil, again) == {"spent": 550}
    review(vigil, again)
    assert pay(agent, 100, to=to)["allowed"] and spent(vigil, agent) == 650


def test_a_release_stands_if_its_counter_has_fallen(vigil, agent):
    pay(agent, 10)
    vigil.advance("12h")
    pay(agent, 440)
    vigil.advance("11h50m")
    review(vigil, pay(agent, 100))
    vigil.advance("30m")

    assert pay(agent, 100)["allowed"] and spent(vigil, agent) == 540


def test_a_grant_covers_calls_only_until_the_budget_holds_them(vigil, agent):
    review(vigil, pay(agent, 100, to="first"), grant="1h")

    answers = all_at_once(agent, 8)

    assert sum(answer["allowed"] for answer in answers) == 5 and spent(vigil, agent) == 500
    assert review(vigil, pay(agent, 100), grant="1h").status == 422


def test_a_release_outlasts_the_erasure_of_what_its_reviewer_saw(vigil, agent):
    pay(agent, 450)
    held = pay(agent, 100)
    review(vigil, held)
    vigil.advance("2m")
    vigil.restart(keep_args=60_000)
    eventually(lambda: objections(vigil, held) is None)

    assert pay(agent, 100)["allowed"]
    kept = vigil.call(vigil.services.db.read, lambda tx: tx.all("SELECT readings FROM holds"))
    assert kept == [(None,)]


@pytest.mark.parametrize(
    "when",
    [
        "has(args.to) || counters.spent + args.amount > 500",
        "counters.spent + args.amount > 500 || has(args.to) || args.missing",
        "args.amount > 0 && (has(args.to) || counters.spent + args.amount > 500)",
        "!(!has(args.to) && counters.spent + args.amount <= 500)",
    ],
)
def test_a_budget_is_consulted_though_its_rule_holds_for_another_reason_too(vigil, agent, when):
    policy = budget(500, "hold")
    policy["rules"][0]["when"] = f'tool == "pay" && ({when})'
    vigil.put("/policy", policy)
    for held in all_at_once(agent, 8):
        review(vigil, held)

    answers = all_at_once(agent, 8)

    assert sum(answer["allowed"] for answer in answers) == 5 and spent(vigil, agent) == 500
    to, again = next(one for one in enumerate(answers) if not one[1]["allowed"])
    assert readings(vigil, again) == {"spent": 500} and len(objections(vigil, again)) == 1
    review(vigil, again)
    assert pay(agent, 100, to=to)["allowed"]

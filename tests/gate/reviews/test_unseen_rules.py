"""A release satisfies only the rules that its reviewer was shown."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.grants import POLICY, entries, give, review, submit
from tests.support.waiting import eventually

COMMAND = "gh pr comment 7; deploy"
NEW_RULE = """\
  - {id: new, when: 'command.program == "deploy"', then: %s, grant: '"deploying"'}
"""


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.agent()


def rules_of(vigil, held):
    return [one["rule"] for one in vigil.get(f"/actions/{held['action_id']}")["objections"]]


@pytest.mark.parametrize("then", ["hold", "ask"])
def test_a_new_rule_voids_the_release_and_opens_a_new_hold(vigil, agent, then):
    held = submit(agent, COMMAND)
    review(vigil, held)
    vigil.put("/policy", POLICY + NEW_RULE % then)

    again = submit(agent, COMMAND, can_ask=True)

    assert again["review"] == "pending" and again["action_id"] != held["action_id"]
    assert rules_of(vigil, held) == ["comments", "deploys"]
    assert rules_of(vigil, again) == ["comments", "deploys", "new"]
    [voided] = entries(vigil, "releases.voided")
    assert (voided["by"], voided["action_ids"]) == ("vigil:policy", [held["action_id"]])
    vigil.put("/policy", POLICY)
    assert submit(agent, COMMAND) == again
    review(vigil, again)
    assert submit(agent, COMMAND)["allowed"]


def test_a_release_outlasts_a_change_that_adds_no_rule_against_the_call(vigil, agent):
    review(vigil, submit(agent, COMMAND))
    vigil.put("/policy", POLICY.replace('"gh"', '"hub"').replace("default: ask", "default: pass"))

    assert submit(agent, COMMAND)["allowed"]


def test_a_grant_can_satisfy_the_rule_that_a_release_does_not(vigil, agent):
    held = submit(agent, COMMAND)
    review(vigil, held)
    vigil.put("/policy", POLICY + NEW_RULE % "hold")
    [grant] = give(vigil, agent, "deploy now")

    used = submit(agent, COMMAND)

    assert used["allowed"] and used["action_id"] == held["action_id"]
    assert [entry["grant_ids"] for entry in entries(vigil, "grant.used")] == [[grant["id"]]]


def test_a_rule_that_the_score_brings_in_opens_a_new_hold(vigil, agent):
    vigil.put("/policy", POLICY + "  - {id: doubted, when: bii < 1.0, then: hold}")
    review(vigil, submit(agent, "deploy"))
    submit(agent, "wipe")

    assert rules_of(vigil, submit(agent, "deploy")) == ["deploys", "doubted"]


def test_a_waiter_goes_on_to_wait_for_the_new_hold(vigil, agent):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(submit, agent, COMMAND, wait=60)
        [first] = eventually(lambda: vigil.items("/actions?review=open"))
        vigil.put("/policy", POLICY + NEW_RULE % "hold")
        review(vigil, first)
        [second] = eventually(lambda: vigil.items("/actions?review=open"))
        review(vigil, second)

        assert waiting.result()["allowed"]
        assert waiting.result()["action_id"] == second["action_id"] != first["action_id"]


@pytest.mark.parametrize(
    ("command", "policy", "allowed"),
    [
        (COMMAND, POLICY, True),
        ("deploy", POLICY.replace("15m", "20m"), True),
        ("deploy", POLICY + NEW_RULE % "hold", False),
    ],
    ids=["two rules", "another policy", "a new rule"],
)
def test_a_hold_of_format_1_is_released_for_what_it_showed(vigil, agent, command, policy, allowed):
    def as_format_1_left_it(tx):
        tx.run("UPDATE holds SET rules = NULL")
        tx.run("UPDATE actions SET objections = NULL")

    held = submit(agent, command)
    vigil.call(vigil.services.db.write, as_format_1_left_it)
    assert review(vigil, held, grant="1h").status == 422
    review(vigil, held)
    vigil.put("/policy", policy)

    assert submit(agent, command)["allowed"] == allowed

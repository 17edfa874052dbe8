"""Taking back a release that is not yet used."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api
from tests.support.approvals import events, withdraw
from tests.support.grants import POLICY, review, submit

COMMAND = "gh pr comment 7"


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.agent()


def test_it_becomes_a_rejection_and_takes_its_grant_along(vigil, agent):
    held = submit(agent, COMMAND)
    review(vigil, held, grant="1h")
    assert withdraw(vigil.new_key("read"), held).status == withdraw(agent, held).status == 403

    action = withdraw(vigil.new_key("review", name="on-call"), held, note="Wrong one.").json

    assert (action["review"], action["reviewer"]) == ("rejected", "on-call")
    [event] = events(vigil, "review.rejected")
    assert (event["reviewer"], event["reason"]) == ("on-call", "Wrong one.")
    again = submit(agent, COMMAND)
    assert (again["allowed"], again["action_id"]) == (False, held["action_id"])
    assert vigil.items("/grants") == [] and vigil.get("/agents/assistant")["open_holds"] == 0


def test_only_an_unused_release_can_be_withdrawn(vigil, agent):
    pending, used, lapsed = (submit(agent, f"{COMMAND} {word}") for word in "abc")
    review(vigil, used)
    review(vigil, lapsed)
    submit(agent, f"{COMMAND} b")

    assert "is pending" in withdraw(vigil, pending).message
    assert "already used" in withdraw(vigil, used).message
    assert "was not held" in withdraw(vigil, submit(agent, "ls")).message
    assert withdraw(vigil, {"action_id": 999}).status == 404
    vigil.advance("15m")
    assert "ended unused" in withdraw(vigil, lapsed).message


def test_of_a_withdrawal_and_a_use_exactly_one_happens(vigil, start_vigil, agent, engine):
    other = Api(start_vigil().url, vigil.key) if engine == "postgres" else vigil

    with ThreadPoolExecutor(2) as pool:
        for number in range(20):
            held = submit(agent, f"{COMMAND} {number}")
            review(vigil, held)
            withdrawal = pool.submit(withdraw, other, held)
            use = pool.submit(submit, agent, f"{COMMAND} {number}")

            assert (withdrawal.result().status, use.result()["allowed"]) in [
                (200, False),
                (409, True),
            ]

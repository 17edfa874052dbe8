"""Who may release a hold under a `review`, and how many it takes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api
from tests.support.approvals import POLICY, approval, approve, events, person, refund
from tests.support.grants import entries, review
from tests.support.waiting import eventually

SECURITY = """\
default: abstain
rules: [{id: money, when: 'tool == "refund"', then: hold%s}]
"""


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.new_key("agent", agent_id="support", person="owner")


@pytest.fixture
def finance(vigil):
    return [person(vigil, handle, "finance") for handle in ("first", "second", "third")]


def revoke(vigil, api):
    vigil.delete(f"/keys/{api.get('/keys/self')['id']}")


def test_the_second_person_releases_and_each_is_in_the_ledger(vigil, agent, finance):
    held = refund(agent)

    assert approve(finance[0], held, note="The invoice is real.") == "pending"
    assert approve(finance[0], held) == approve(person(vigil, "FIRST", "finance"), held) == 409
    assert refund(agent) == held and not events(vigil, "review.released")
    assert approval(agent, held) is None
    shown = approval(finance[1], held)
    assert shown["requirements"] == [
        {
            "by": ["finance"],
            "approvals": 2,
            "text": "2 people from finance",
            "rules": [{"policy": "default", "rule": "large-refund"}],
            "approved_by": ["first"],
        }
    ]
    assert shown["would_release"] and not (shown["cannot_release"] or shown["unreleasable"])

    assert approve(finance[1], held) == "released"

    assert approve(finance[2], held) == 409
    assert [one["reviewer"] for one in events(vigil, "review.released")] == ["second"]
    [approved], [released] = entries(vigil, "action.approved"), entries(vigil, "action.reviewed")
    assert (approved["by"], approved["note"]) == ("first", "The invoice is real.")
    assert (released["by"], released["approved_by"]) == ("second", ["first", "second"])
    assert released["key"] == finance[1].get("/keys/self")["name"]
    assert refund(agent)["allowed"]
    assert approval(vigil, refund(agent))["approvals"] == []


@pytest.mark.parametrize(
    ("handle", "group", "cause"),
    [
        ("owner", "finance", "this agent's owner"),
        ("asker", "finance", "this call's requester"),
        ("outsider", "Finance", "needs 2 people from finance"),
        (None, None, "only a person"),
    ],
)
def test_the_barred_are_told_why_and_can_still_reject(vigil, agent, handle, group, cause):
    held = refund(agent, requester=" Asker ")
    barred = person(vigil, handle, group) if handle else vigil

    refused = review(barred, held)

    assert refused.status == 403 and cause in refused.message
    assert approval(barred, held)["cannot_release"] == refused.message
    assert not entries(vigil, "action.approved")
    assert approve(barred, held, outcome="rejected") == "rejected"


def test_the_owner_releases_only_where_named_and_never_as_requester(vigil, agent):
    vigil.put("/policy", POLICY.replace("[finance], approvals: 2", "[owner]"))
    owner = person(vigil, "owner")

    assert approve(person(vigil, "other", "owner"), refund(agent)) == 403
    assert approve(owner, refund(agent, requester="owner")) == 403
    assert approval(owner, refund(agent, requester="owner"))["unreleasable"]
    assert approval(owner, refund(agent))["unreleasable"] is None
    assert approve(owner, refund(agent)) == "released"
    assert refund(agent)["allowed"]


def test_without_by_any_two_reviewers_will_do(vigil, agent):
    vigil.put("/policy", POLICY.replace("by: [finance], ", ""))
    held = refund(agent)

    reviewers = [person(vigil, handle) for handle in ("owner", "first", "second")]

    assert approval(vigil, held)["unreleasable"] is None
    states = [approve(one, held) for one in reviewers]
    assert states == [403, "pending", "released"]


def test_every_policys_review_must_be_met(vigil, agent, finance):
    vigil.put("/policy?name=security", SECURITY % ", review: {by: [security]}")
    held = refund(agent)

    assert [approve(one, held) for one in finance] == ["pending"] * 3
    assert approve(person(vigil, "guard", "security"), held) == "released"
    assert refund(agent)["allowed"]


def test_a_rule_without_a_review_does_not_loosen_one_that_has(vigil, agent, finance):
    vigil.put("/policy?name=security", SECURITY % "")
    held = refund(agent)

    assert approve(vigil, held) == approve(person(vigil, "owner"), held) == 403
    states = [approve(one, held) for one in (person(vigil, "outsider"), *finance[:2])]
    assert states == ["pending", "pending", "released"]


def test_a_hold_without_a_review_works_as_before(vigil, agent):
    vigil.put("/policy", "default: hold")
    held, owner = refund(agent, requester="owner"), person(vigil, "owner")

    released = review(owner, held).json

    assert (released["reviewer"], released["approval"]) == (owner.get("/keys/self")["name"], None)
    assert refund(agent, requester="owner")["allowed"]


def test_a_hold_that_nobody_could_release_says_so_until_someone_could(vigil, agent):
    for handle in ("owner", "asker", "first", "first"):
        person(vigil, handle, "finance")
    person(vigil, "reader", "finance", scope="read")
    held = refund(agent, requester="asker")

    assert "only 1 could approve" in approval(vigil, held)["unreleasable"]
    person(vigil, "second", "finance")
    assert vigil.items("/actions?review=open")[0]["approval"]["unreleasable"] is None
    vigil.post("/people/second/disable")
    assert approval(vigil, held)["unreleasable"].startswith("Nobody could release this hold")


@pytest.mark.parametrize("requester", [["first"], {"id": "first"}, "first" * 60, True])
def test_a_requester_that_is_no_handle_bars_everyone(agent, finance, requester):
    held = refund(agent, requester=requester)

    assert approve(finance[0], held) == 403
    assert "context.requester" in approval(finance[0], held)["unreleasable"]


def test_whoever_escalates_is_out_and_the_number_stays(vigil, agent, finance):
    held = refund(agent)
    approve(finance[0], held)

    assert approve(finance[0], held, outcome="escalated") == "escalated"

    assert approve(person(vigil, "first", "finance"), held) == 403
    assert [approve(one, held) for one in finance[1:]] == ["escalated", "released"]


@pytest.mark.parametrize("loss", ["revoked", "disabled for a while"])
@pytest.mark.parametrize("released", [False, True])
def test_an_approval_ends_with_its_givers_access(vigil, agent, finance, loss, released):
    held = refund(agent)
    for one in finance[: 1 + released]:
        approve(one, held)

    if loss == "revoked":
        revoke(vigil, finance[0])
    else:
        vigil.post("/people/first/disable")
        vigil.post("/people/first/enable")

    assert approval(vigil, held)["approvals"][0]["counts"] is False
    again = refund(agent)
    assert not again["allowed"] and (again["action_id"] != held["action_id"]) == released
    assert [approve(one, again) for one in finance[1:]] == ["pending", "released"]


@pytest.mark.parametrize(
    ("before", "now", "usable"),
    [
        (None, "{by: [finance]}", False),
        ("{by: [finance]}", "{by: [finance], approvals: 2}", False),
        ("{by: [finance]}", "{by: [legal]}", False),
        ("{by: [finance]}", "{by: [finance, legal]}", True),
        ("{by: [finance]}", None, True),
    ],
)
def test_a_release_must_meet_the_review_as_it_is_at_its_use(vigil, agent, before, now, usable):
    def push(review):
        line = f"review: {review}" if review else ""
        vigil.put("/policy", POLICY.replace("review: {by: [finance], approvals: 2}", line))

    push(before)
    held = refund(agent)
    push(now)
    assert approve(person(vigil, "first", "finance"), held) == "released"

    again = refund(agent)

    assert again["allowed"] == (again["action_id"] == held["action_id"]) == usable


def test_a_milder_policy_does_not_release_an_open_hold(vigil, agent, finance):
    held = refund(agent)
    vigil.put("/policy", "default: pass")

    assert approve(vigil, held) == 403 and approve(finance[0], held) == "pending"
    assert not refund(agent)["allowed"]


def test_an_approver_who_becomes_the_owner_stops_counting(vigil, finance):
    vigil.put("/policy", POLICY)
    agent = vigil.agent("support")
    released, held = refund(agent), refund(agent, 9001)
    assert [approve(one, released) for one in finance[:2]] == ["pending", "released"]
    approve(finance[0], held)

    vigil.new_key("agent", agent_id="support", person="first")

    assert not refund(agent)["allowed"]
    assert approve(finance[1], held) == "pending"


def test_an_owner_who_gives_up_the_agent_stays_barred(vigil, agent):
    held = refund(agent)
    revoke(vigil, agent)
    vigil.new_key("agent", agent_id="support", person="successor")

    assert approve(person(vigil, "owner", "finance"), held) == 403
    assert approve(person(vigil, "successor", "finance"), held) == 403


@pytest.mark.postgres_only
def test_racing_approvals_on_three_nodes_release_once(vigil, start_vigil, agent):
    nodes = [vigil, start_vigil(), start_vigil()]
    keys = [person(vigil, f"person-{at // 3}", "finance").key for at in range(9)]
    racers = [Api(nodes[at % 3].url, key) for at, key in enumerate(keys)]
    agents = [Api(node.url, agent.key) for node in nodes]

    with ThreadPoolExecutor(9) as pool:
        for amount in range(9000, 9008):
            held = refund(agent, amount)
            alone = list(pool.map(approve, racers[:3], [held] * 3))
            states = list(pool.map(approve, racers, [held] * 9))
            uses = list(pool.map(refund, agents, [amount] * 3))

            assert sorted(alone, key=str) == [409, 409, "pending"]
            assert sorted(states, key=str) == [*[409] * 8, "released"]
            assert sum(use["allowed"] for use in uses) == 1

    assert len(events(vigil, "review.released")) == len(entries(vigil, "action.approved")) == 8


@pytest.mark.one_engine
def test_erasing_the_arguments_loosens_nothing(start_vigil):
    vigil = start_vigil(keep_args=60_000)
    vigil.put("/policy", POLICY)
    agent = vigil.agent()
    held, passed = refund(agent, requester="asker"), refund(agent, 1)
    vigil.advance("30m")
    eventually(lambda: vigil.get(f"/actions/{passed['action_id']}")["args"] is None)

    states = [approve(person(vigil, name, "finance"), held) for name in ("asker", "a", "b")]

    assert states == [403, "pending", "released"]
    assert vigil.get(f"/actions/{held['action_id']}")["context"] is None
    vigil.new_key("agent", agent_id="assistant", person="a")
    assert not refund(agent, requester="asker")["allowed"]


@pytest.mark.one_engine
def test_a_requester_is_barred_under_every_spelling_that_reads_the_same(vigil, agent):
    asker = person(vigil, "asker", "finance")

    for spelling in ("\ufeffasker", "as\u200bker", "\uff21sker", "asker\0"):
        assert approve(asker, refund(agent, requester=spelling)) == 403
    assert approve(asker, refund(agent, requester="askers")) == "pending"

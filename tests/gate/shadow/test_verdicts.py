import asyncio
import threading
import time

import pytest

from tests.support.metrics import scrape
from tests.support.shadow import PATIENCE, call, enforce, paused, push, report, rule, said, verdicts
from tests.support.waiting import eventually
from vigil.gate.policy.workers import Workers

REFUNDED = {"refunded": {"when": 'tool == "refund"', "add": "args.amount", "per": "agent"}}
BUDGET = rule("budget", 'tool == "refund" && counters.refunded + args.amount > 500', "deny")


@pytest.fixture
def slow_save(monkeypatch):
    """The first turn that judges a call sets `judged`, and is saved only after `go_on` is set."""
    judged, go_on, run = threading.Event(), threading.Event(), Workers.run

    async def run_and_wait(*arguments):
        turn = await run(*arguments)
        if turn.judged and not judged.is_set():
            judged.set()
            await asyncio.to_thread(go_on.wait, PATIENCE)
        return turn

    monkeypatch.setattr(Workers, "run", run_and_wait)
    yield judged, go_on
    go_on.set()


def test_a_shadow_policy_changes_no_answer_event_or_score(vigil):
    digest, agent = enforce(vigil), vigil.agent()
    push(vigil, rule("rogue", "true", "collapse"))
    events = vigil.items("/events")
    answer = agent.post("/actions", {"tool": "pay", "args": {}})

    expected = [{"policy": "candidate", "gate_status": "collapse", "rule": "rogue"}]
    assert verdicts(vigil, answer["action_id"]) == expected
    assert (answer["allowed"], answer["policy_digest"]) == (True, digest)
    assert vigil.items("/events") == events
    assert [(one["state"], one["bii"]) for one in vigil.items("/agents")] == [("active", 1)]
    assert scrape(vigil)("vigil_shadow_calls_total", result="judged") == 1
    assert agent.get(f"/actions/{answer['action_id']}")["shadow"] is None


def test_each_policy_judges_only_its_agents_from_its_push_to_its_removal(vigil):
    enforce(vigil)
    support, billing = vigil.agent("support-1"), vigil.agent("billing")
    before = call(support)
    push(vigil, name="all", default="abstain")
    push(vigil, name="team", default="hold", agents=["support-*"])
    with paused():
        covered, partly = call(support), call(billing)
        waiting = vigil.get(f"/actions/{covered}")
        vigil.delete("/policy?name=team")
        after = call(support)

    assert (waiting["shadow"], waiting["shadow_pending"]) == ([], ["all", "team"])
    assert [said(vigil, one) for one in (before, covered, partly, after)] == [
        [],
        ["abstain", "hold"],
        ["abstain"],
        ["abstain"],
    ]


def test_a_late_call_is_judged_by_the_version_the_time_and_the_score_that_it_met(vigil):
    enforce(vigil, rule("noted", "true", "alert"))
    agent, soon = vigil.agent(), time.strftime("%FT%TZ", time.gmtime(time.time() + 1800))
    when = f'now < timestamp("{soon}") && bii == 1.0 && tool + "!" == "mcp__a__b.c!"'
    push(vigil, rule("as-it-was", when, "deny"))
    with paused():
        first = call(agent, "mcp__a__b.c")
        push(vigil, default="hold")
        second = call(agent)
        vigil.advance("1h")

    assert said(vigil, first, second) == ["deny", "hold"]


def test_counters_count_what_really_ran_and_are_the_policys_own(vigil):
    held, denied = (
        rule("odd", "args.amount == 201", "hold"),
        rule("no", "args.amount == 202", "deny"),
    )
    own = rule("own", "counters.refunded > 401", "collapse")
    enforce(vigil, held, denied, own, counters=REFUNDED)
    push(vigil, BUDGET, counters=REFUNDED)
    agent = vigil.agent()
    ran, refused, waiting, fits = (call(agent, amount=one) for one in (200, 202, 201, 0))
    room = call(agent, "refund", amount=0.0)
    assert said(vigil, ran, refused, waiting, fits, room) == ["pass"] * 5

    vigil.post(f"/actions/{waiting}/review", {"outcome": "released"})
    assert call(agent, amount=201) == waiting
    too_much = call(agent, amount=99.01)
    assert said(vigil, too_much) == ["deny"]
    assert vigil.get(f"/actions/{too_much}")["gate_status"] == "pass"


def test_a_call_under_a_grant_counts(vigil):
    enforce(vigil, rule("any", "true", "hold") | {"grant": '"refunds"'})
    push(vigil, BUDGET, counters=REFUNDED)
    agent = vigil.agent()
    vigil.post(f"/actions/{call(agent, amount=1)}/review", {"outcome": "released", "grant": "1h"})

    assert said(vigil, *(call(agent, amount=one) for one in (300, 200, 2))) == [
        "pass",
        "pass",
        "deny",
    ]


def test_a_switch_to_enforce_keeps_the_counts_and_nothing_later_touches_them(vigil):
    enforce(vigil)
    push(vigil, BUDGET, counters=REFUNDED)
    agent = vigil.agent()
    assert said(vigil, call(agent, amount=400)) == ["pass"]
    with paused():
        unjudged = call(agent, amount=50)
        enforce(vigil, BUDGET, name="candidate", counters=REFUNDED)

    assert said(vigil, unjudged) == ["skipped"]
    answers = [agent.post("/actions", {"tool": "refund", "args": {"amount": n}}) for n in (100, 1)]
    assert [answer["gate_status"] for answer in answers] == ["pass", "deny"]
    assert (report(vigil)["judged"], report(vigil)["skipped"]) == (1, 1)


@pytest.mark.one_engine
def test_a_version_whose_counter_was_dropped_does_not_judge_by_zero(vigil):
    enforce(vigil)
    push(vigil, BUDGET, counters=REFUNDED)
    agent = vigil.agent()
    assert said(vigil, call(agent, amount=500)) == ["pass"]
    with paused():
        late = call(agent, amount=1)
        push(vigil)

    assert said(vigil, late) == ["skipped"]


@pytest.mark.postgres_only
def test_nodes_share_the_counters_and_judge_each_call_once(start_vigil):
    nodes = [start_vigil() for _ in range(3)]
    enforce(nodes[0])
    push(nodes[0], BUDGET, counters=REFUNDED)
    agents = [node.agent() for node in nodes]
    with paused():
        ids = [call(agents[number % 3], amount=25) for number in range(30)]

    assert said(nodes[1], *ids) == ["pass"] * 20 + ["deny"] * 10
    assert report(nodes[2])["judged"] == 30


def test_a_turn_that_a_switch_to_enforce_overtakes_is_not_saved(vigil, slow_save):
    judged, go_on = slow_save
    enforce(vigil)
    agent = vigil.agent()
    push(vigil, BUDGET, counters=REFUNDED)
    overtaken = call(agent, amount=1)
    assert judged.wait(PATIENCE)
    enforce(vigil, BUDGET, name="candidate", counters=REFUNDED)
    call(agent, amount=500)
    go_on.set()

    assert said(vigil, overtaken) == ["skipped"]
    assert (
        agent.post("/actions", {"tool": "refund", "args": {"amount": 1}})["gate_status"] == "deny"
    )


@pytest.mark.postgres_only
def test_a_turn_that_another_node_overtakes_is_not_saved(start_vigil, slow_save):
    (judged, go_on), first = slow_save, start_vigil()
    enforce(first)
    agent = first.agent()
    push(first, BUDGET, counters=REFUNDED)
    call(agent, amount=100)
    assert judged.wait(PATIENCE)
    second, large = start_vigil(), call(agent, amount=400)
    assert said(second, large) == ["pass"]
    second.stop()
    first.advance("6s")
    go_on.set()
    last = call(agent, amount=1)
    eventually(lambda: scrape(first)("vigil_shadow_calls_total", result="judged"), PATIENCE)

    assert said(first, last) == ["deny"]
    assert scrape(first)("vigil_shadow_calls_total", result="judged") == 1

"""What becomes of calls that a shadow policy cannot judge at once."""

import psutil
import pytest

from tests.support.process import served
from tests.support.shadow import call, enforce, paused, push, report, rule, said
from tests.support.waiting import eventually
from vigil.errors import Unavailable
from vigil.gate.policy.workers import Workers
from vigil.gate.shadow import runner

COSTLY = rule(
    "cubic", "args.n.exists(a, args.n.exists(b, args.n.exists(c, a + b + c < 0)))", "deny"
)
SLOW, QUICK = list(range(60)), [1]


def test_a_kill_loses_no_call_and_leaves_no_process(settings, tmp_path):
    with served(settings, tmp_path / "log") as (process, vigil):
        enforce(vigil)
        push(
            vigil,
            rule("third", "counters.calls >= 2", "deny"),
            counters={"calls": {"per": "org", "when": "true"}},
        )
        agent = vigil.agent()
        ids = [call(agent)]
        assert said(vigil, *ids) == ["pass"]
        [child] = psutil.Process(process.pid).children()
        assert child.nice() > psutil.Process(process.pid).nice()
        child.suspend()
        ids += [call(agent), call(agent)]
    child.resume()
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)

    with served(settings, tmp_path / "log") as (_, vigil):
        assert said(vigil, *ids) == ["pass", "pass", "deny"]
        assert report(vigil)["judged"] == 3


@pytest.mark.one_engine
@pytest.mark.parametrize("one_key", [False, True])
def test_a_costly_agent_has_only_its_own_calls_skipped(vigil, one_key):
    enforce(vigil)
    push(vigil, COSTLY)
    shared = vigil.agent("*")

    def call_as(name, n):
        key = shared if one_key else keys[name]
        return call(key, n=n, fields={"agent_id": name})

    keys = {name: vigil.agent(name) for name in ("hostile", "honest")}
    with paused():
        pairs = [(call_as("hostile", SLOW), call_as("honest", QUICK)) for _ in range(20)]
        vigil.advance("11s")
    hostile, honest = (said(vigil, *ids) for ids in zip(*pairs, strict=True))

    assert honest == ["pass"] * 20
    assert hostile[0] != "skipped" and hostile[-1] == "skipped"
    found = report(vigil)
    assert (found["skipped"], found["judged"]) == (hostile.count("skipped"), 40 - found["skipped"])


@pytest.mark.one_engine
def test_changing_its_name_does_not_get_an_agent_more(vigil):
    enforce(vigil)
    push(vigil, COSTLY)
    shared, honest = vigil.agent("*"), vigil.agent("honest")
    with paused():
        hostile = [call(shared, n=SLOW, fields={"agent_id": f"a{n}"}) for n in range(20)]
        last = call(honest, n=QUICK)
        vigil.advance("31s")

    assert said(vigil, hostile[-1], last) == ["skipped", "pass"]


@pytest.mark.one_engine
def test_a_costly_policy_leaves_turns_for_other_policies_and_orgs(vigil):
    other = vigil.new_org("other")
    for org in (vigil, other):
        enforce(org)
        push(org, name="cheap")
    push(vigil, COSTLY)
    agent = vigil.agent()
    with paused():
        ids = [call(agent, n=list(range(300))) for _ in range(10)]
        theirs = call(other.agent())

    assert said(other, theirs) == ["pass"]
    assert report(vigil, name="cheap")["judged"] == 10
    assert vigil.get(f"/actions/{ids[-1]}")["shadow_pending"] == ["candidate"]


def test_large_calls_are_judged_a_few_at_a_time(vigil):
    enforce(vigil)
    push(vigil, rule("odd", "args.number % 2 == 1", "deny"))
    agent = vigil.agent()
    with paused():
        ids = [call(agent, number=number, text="x" * 900_000) for number in range(12)]

    assert said(vigil, *ids) == ["pass", "deny"] * 6


def test_a_call_whose_arguments_were_erased_is_skipped(start_vigil):
    vigil = start_vigil(keep_args=60_000)
    enforce(vigil)
    push(vigil)
    agent = vigil.agent()
    with paused():
        erased = call(agent)
        vigil.advance("2m")
        eventually(lambda: vigil.get(f"/actions/{erased}")["args"] is None)

    assert said(vigil, erased, call(agent)) == ["skipped", "pass"]


@pytest.mark.one_engine
def test_a_backlog_past_the_limit_is_skipped(vigil, monkeypatch):
    monkeypatch.setattr(runner, "MOST_ENTRIES_BEHIND", 3)
    enforce(vigil)
    agent = vigil.agent()
    push(vigil)
    with paused():
        ids = [call(agent) for _ in range(4)]

    assert said(vigil, *ids) == ["skipped"] * 4
    assert said(vigil, call(agent)) == ["pass"]


@pytest.mark.one_engine
def test_a_turn_that_always_fails_is_skipped(vigil, monkeypatch):
    async def fail_unless_skipping(self, share, function, *arguments):
        if not arguments[-1]:
            raise Unavailable("a worker process ended")
        return await run(self, share, function, *arguments)

    run = Workers.run
    enforce(vigil)
    monkeypatch.setattr(Workers, "run", fail_unless_skipping)
    push(vigil)

    assert said(vigil, call(vigil.agent())) == ["skipped"]

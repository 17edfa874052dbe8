import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.stub_gate import ALLOWED, HELD
from vigil.client.calls import LONGEST_PROMPT, call_context
from vigil.client.errors import ApiError, Unreachable
from vigil.client.question import ANSWER_TIME, Question

PASS, HOLD = (json.dumps(body).encode() for _, body in (ALLOWED, HELD))


def ask(timeout):
    clock = SimpleNamespace(now=0.0)
    return Question("send", {"to": "a"}, None, None, timeout, lambda: clock.now), clock


def test_a_long_wait_is_made_of_short_ones():
    question, clock = ask(100)
    waits = []
    while True:
        waits.append(json.loads(question.request()[0]).get("wait", 0))
        clock.now += waits[-1]
        if (decision := question.answered(HOLD)) is not None:
            break
    assert waits == [0, 45, 45, 10]
    assert decision.waiting


def test_a_server_that_will_not_wait_is_not_asked_in_a_spin():
    question, clock = ask(1)
    for _ in range(6):
        clock.now += question.pause()
        question.request()
        decision = question.answered(HOLD)
    assert (clock.now, decision.waiting) == (1, True)


@pytest.mark.parametrize(("timeout", "limit"), [(0, ANSWER_TIME), (100, 100)])
def test_a_429_is_waited_out_with_jitter_until_the_time_is_up(timeout, limit):
    question, clock = ask(timeout)
    pauses = []
    with pytest.raises(ApiError, match="its share"):
        while True:
            question.failed(ApiError("slow down", 429, retry_after=1))
            pauses.append(question.pause())
            clock.now += pauses[-1]
    assert limit - 1.25 <= clock.now < limit
    assert 0.999 < min(pauses) < max(pauses) < 1.251


def test_a_503_is_repeated_when_it_says():
    question, _ = ask(100)
    question.failed(ApiError("starting", 503, retry_after=4))
    assert 4 <= question.pause() <= 5


def test_a_wait_that_was_turned_away_is_asked_once_more_at_the_deadline():
    question, _ = ask(3)
    assert question.answered(HOLD, retry_after=60) is None
    assert question.pause() == 3


def test_a_refusal_is_false():
    assert not ask(0)[0].answered(HOLD)
    assert ask(0)[0].answered(PASS)


@pytest.mark.parametrize(("held", "gives_up_after"), [(False, 0.3), (True, 99.3)])
def test_only_a_held_call_sits_out_an_outage(held, gives_up_after):
    question, clock = ask(100)
    if held:
        question.answered(HOLD)
    with pytest.raises(Unreachable):
        while True:
            question.failed(Unreachable("down"))
            clock.now += question.pause()
    assert clock.now == pytest.approx(gives_up_after)


@settings(derandomize=True)
@given(st.floats(0, 200), st.lists(st.tuples(st.booleans(), st.floats(0, 1))))
def test_no_run_of_holds_and_failures_outlasts_the_deadline(timeout, steps):
    question, clock = ask(timeout)
    for fails, share in steps:
        clock.now += question.pause()
        body, seconds = question.request()
        assert json.loads(body).get("wait", 0) <= 60
        clock.now += seconds * share
        assert clock.now <= timeout + ANSWER_TIME + 0.01
        try:
            if fails:
                question.failed(Unreachable("down"))
            elif question.answered(HOLD) is not None:
                break
        except Unreachable:
            break


def test_a_huge_or_broken_prompt_does_not_block_the_call():
    prompt = call_context(prompt="\ud800" + "x" * 3_000_000)["prompt"]
    assert prompt == "?" + "x" * (LONGEST_PROMPT - 1) + "…"

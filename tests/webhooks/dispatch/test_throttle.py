"""The throttle against simulated receivers, on a clock that the test moves."""

import random

from hypothesis import given
from hypothesis import strategies as st

from vigil.webhooks.dispatch.throttle import LONGEST_PAUSE, Throttle

LATENCY = 0.002


def run(most, seconds, says_when, events):
    """Sends to a receiver that takes `most` in any `seconds`. Returns the time and the refusals."""
    throttle, now, accepted, refusals = None, 0.0, [], 0
    while len(accepted) < events:
        if throttle:
            now = max(now, throttle.paused_until, throttle.next_start)
            throttle.note_start(now)
        started, now = now, now + LATENCY
        wait = accepted[-most] + seconds - now if len(accepted) >= most else 0
        if wait > 0:
            refusals += 1
            throttle = throttle or Throttle()
            throttle.note_refused(started, now, wait if says_when else 0, others_wait=True)
        else:
            accepted.append(now)
            if throttle:
                throttle.note_accepted(started)
                throttle = None if throttle.recovered else throttle
    return now, refusals


@given(st.sampled_from([1, 2, 5, 20, 120]), st.sampled_from([1, 10, 60]), st.booleans())
def test_refusals_stay_rare_and_most_of_the_rate_is_used(most, seconds, says_when):
    took, refusals = run(most, seconds, says_when, 2000)
    assert refusals < 2000 / 4
    assert took < 2.2 * 2000 * seconds / most


def test_refusals_that_come_at_any_pace_do_not_bring_sending_to_a_crawl():
    chance, throttle, now = random.Random(1), Throttle(), 0.0
    for _ in range(3000):
        started = max(now, throttle.paused_until, throttle.next_start)
        throttle.note_start(started)
        now = started + LATENCY
        if chance.random() < 0.05:
            throttle.note_refused(started, now, 0, others_wait=True)
        else:
            throttle.note_accepted(started)
    assert now < 3000


def test_one_stray_refusal_is_soon_forgotten():
    throttle, now = Throttle(), 0.0
    throttle.note_refused(-1, now, 0, others_wait=True)
    while not throttle.recovered:
        now = max(throttle.paused_until, throttle.next_start)
        throttle.note_start(now)
        throttle.note_accepted(now)
    assert 1 < now < 3


def test_the_pause_doubles_to_a_minute_but_not_for_requests_already_on_their_way():
    throttle, now, pauses = Throttle(), 0.0, []
    for _ in range(8):
        for _ in range(64):
            throttle.note_refused(now, now + 0.5, 0, others_wait=True)
        pauses.append(throttle.paused_until - now - 0.5)
        now = throttle.paused_until
    assert pauses == [1, 2, 4, 8, 16, 32, LONGEST_PAUSE, LONGEST_PAUSE]

"""What both state machines share: an org of their own, and a clock to move."""

import itertools
from contextlib import suppress

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from tests.support.waiting import eventually
from vigil.times import MINUTE

_numbers = itertools.count(1)


class ServerMachine(RuleBasedStateMachine):
    def __init__(self, vigil):
        super().__init__()
        self.vigil = vigil
        self.org = vigil.new_org(f"org-{next(_numbers)}")

    def move_clock(self, minutes):
        """The server's clock also runs by itself, so tests keep well clear of a deadline
        until they reach it."""
        self.vigil.clock.offset += minutes * MINUTE


def settles(observe, expected):
    """Background work may take a moment."""
    with suppress(AssertionError):
        eventually(lambda: observe() == expected)
        return
    assert observe() == expected


def explore(make_machine, *, runs, steps):
    run_state_machine_as_test(
        make_machine,
        settings=settings(
            max_examples=runs,
            stateful_step_count=steps,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate],  # shrinking would wait out `settles` at every try
        ),
    )

"""The runs that make up the suite, at any size."""

import os
import sys
from importlib.util import find_spec

from tests.faults import faults
from tests.faults.machine import can_mount, find_faketime
from tests.faults.run import Plan
from tests.support.postgres import find_binaries

_CRASHES = {
    "sqlite": (faults.fail_writes, faults.freeze),
    "postgres": (
        *(faults.cut_before_commit, faults.cut_after_commit) * 3,
        faults.freeze_holding_a_lock,
        faults.restart_postgres,
        faults.freeze_in_mid_statement,
        faults.crash_postgres,
        faults.freeze,
    ),
}
_FULL_DISKS = {
    "sqlite": (faults.fill_disk, faults.nearly_fill_disk),
    "postgres": (faults.fill_disk,),
}
_CLOCK_STEPS = (faults.step_clock_back, faults.step_clock_forward, faults.step_clock_back)
_KILLS_A_ROUND = 200


def plans(engine, kills, events, **common):
    """The first run alone has all the kills and events that are asked for."""
    rounds = 1 + kills // _KILLS_A_ROUND
    few = min(events // 10, 20_000)
    crashes = _CRASHES[engine] * rounds
    yield Plan("crashes", engine, events, kills, faults=crashes, collapses=5, budgets=5, **common)
    repeats = min(2, rounds)
    fillings, steps = _FULL_DISKS[engine] * repeats, _CLOCK_STEPS * repeats
    yield Plan("disk", engine, few, faults=fillings, small_disk=True, **common)
    yield Plan("clock", engine, few, 2 * rounds, faults=steps, stepped_clocks=True, **common)
    if engine == "postgres":
        # A stuck pooler takes ten seconds to notice, so only the long run has it under load.
        troubles = (faults.restart_postgres, *(faults.stick_pooler,) * (rounds - 1))
        failover = (*troubles, faults.promote_standby)
        yield Plan("failover", engine, few, faults=failover, collapses=5, standby=True, **common)
        usual = common | {"delivery_timeout": 15}
        yield Plan("calm", engine, max(few, 3000), flapping=False, **usual)


def obstacle(plan):
    """Why the plan cannot run on this machine, if so."""
    if not hasattr(os, "pidfd_open"):
        return "this build of Python lacks os.pidfd_open"
    if sys.platform != "linux":
        return "the fault suite needs Linux"
    if plan.engine == "postgres" and not (find_binaries() and find_spec("psycopg")):
        return "PostgreSQL's server binaries or the `postgres` extra are not installed"
    if plan.stepped_clocks and not find_faketime():
        return "libfaketime is not installed"
    if plan.small_disk and not can_mount():
        return "a small disk needs the right to mount a tmpfs"
    return None

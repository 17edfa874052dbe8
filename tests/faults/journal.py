"""What clients were told during a run, and what was found wrong."""

import asyncio
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum


class Promise(Enum):
    DELIVERED = "every acknowledged event is delivered or dead"
    SAME_ID = "a repeat keeps its id and its body"
    STORED_ONCE = "a request is stored whole and once, or not at all"
    USED_ONCE = "no release is used twice"
    COLLAPSE = "nothing is allowed, and no release is used, after a collapse"
    BUDGET = "a budget that denies is never overspent"
    COUNTED = "every counter equals what the ledger shows was allowed"
    GAP_FREE = "each ledger is gap-free, and has every acknowledged entry"
    CHECKPOINTS = "each ledger is consistent with every checkpoint seen"
    FAILS_CLOSED = "while it cannot write, the service answers 503 and allows nothing"
    RECOVERS = "the service recovers by itself"
    NO_REPEATS = "without faults, no delivery is sent twice"


class Stuck(Exception):
    """The run cannot go on."""


@dataclass
class Report:
    figures: Counter = field(default_factory=Counter)
    broken: defaultdict = field(default_factory=lambda: defaultdict(list))
    logs: list = field(default_factory=list)  # the nodes' last errors

    def expect(self, holds, promise, *evidence):
        if not holds:
            self.broken[promise].append(" ".join(map(str, evidence)))

    def verdict(self):
        lines = [
            f"BROKEN, {len(cases):,} times: {promise.value}\n  " + "\n  ".join(cases[:5])
            for promise, cases in self.broken.items()
        ]
        return "\n".join(lines + self.logs) if lines else "Every promise held."


class Watch:
    """Waits for what must happen, and knows when the database certainly takes no writes."""

    def __init__(self, patience):
        self.patience = patience  # seconds; it only keeps a failure finite
        self.outage = None

    async def until(self, condition, what):
        deadline = time.monotonic() + self.patience
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            if time.monotonic() > deadline:
                raise Stuck(f"waited {self.patience} s for {what}")
            await asyncio.sleep(0.01)

    @contextmanager
    def writes_are_impossible(self):
        self.outage = object()
        try:
            yield
        finally:
            self.outage = None


@dataclass
class Journal:
    """One org's."""

    slug: str
    admin_key: str
    agent_key: str = ""
    ledger_key: str = ""
    hooks: list = field(default_factory=list)
    published: dict = field(default_factory=dict)  # serial: (event id, ledger number)
    unanswered: list = field(default_factory=list)  # the serials of each such request
    decisions: list = field(default_factory=list)  # (the call's name, its agent, the answer)
    verdicts: list = field(default_factory=list)  # (action id, outcome)
    readings: list = field(default_factory=list)  # (ledger number, agent, values by counter)
    checkpoints: set = field(default_factory=set)

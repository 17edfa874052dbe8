"""Faults put into the server on purpose, by the launcher, to show that the checker finds them."""

import uuid
from unittest.mock import patch

from vigil.db.sqlite import SqliteConnection
from vigil.errors import Unavailable
from vigil.gate.decisions.gate import Gate
from vigil.gate.decisions.submission import Decision
from vigil.gate.records.counters import CounterRows
from vigil.gate.records.hold import Hold
from vigil.gate.records.unit_of_work import UnitOfWork
from vigil.server import server
from vigil.webhooks.dispatch.dispatcher import Dispatcher
from vigil.webhooks.transport.sender import Sender

BREAKS = {}


def named(function):
    BREAKS[function.__name__] = function
    return function


def _wrap(owner, name, wrapper):
    """`wrapper` is given the real function first."""
    real = getattr(owner, name)
    patch.object(owner, name, lambda *args, **more: wrapper(real, *args, **more)).start()


def _at_each_start(*statements):
    def clear_leases(real, tx):
        for statement in statements:
            tx.run(statement)
        real(tx)

    _wrap(server, "clear_leases", clear_leases)


@named
def takes_leased_for_delivered():
    _at_each_start(
        "UPDATE deliveries SET status = 'delivered' "
        "WHERE id IN (SELECT id FROM queue WHERE lease IS NOT NULL)",
        "DELETE FROM queue WHERE lease IS NOT NULL",
        "UPDATE webhook_health SET pending = "
        "(SELECT count(*) FROM queue WHERE queue.webhook_id = webhook_health.webhook_id)",
    )


@named
def sends_each_attempt_under_a_new_id():
    def start(real, sender, webhook, _id, *rest, **more):
        return real(sender, webhook, str(uuid.uuid4()), *rest, **more)

    _wrap(Sender, "start", start)


@named
def keeps_a_used_release():
    patch.object(Hold, "use", lambda *_: None).start()


@named
def keeps_releases_through_a_collapse():
    patch.object(UnitOfWork, "holds_that_could_run", lambda *_: []).start()


@named
def loses_counters_at_a_kill():
    _at_each_start("DELETE FROM counters")


@named
def reads_a_counter_once_a_commit():
    def value(real, rows, tally, now):
        return vars(rows).setdefault(tally.slot.hex(), real(rows, tally, now))

    _wrap(CounterRows, "value", value)


@named
def drops_a_ledger_entry():
    _at_each_start("DELETE FROM ledger WHERE seq = 1")


@named
def rewrites_a_ledger_entry():
    _at_each_start("UPDATE ledger SET entry = CAST(entry || ' ' AS blob) WHERE seq = 1")


@named
def allows_when_it_cannot_write():
    async def submit(real, *args):
        try:
            return await real(*args)
        except Unavailable:
            return Decision(1, True, "pass", None, "", 1.0, "", 1, None)

    _wrap(Gate, "submit", submit)


@named
def stays_down_after_a_failed_write():
    failures = []

    def commit(real, *args):
        try:
            if not failures:
                return real(*args)
        except Unavailable as failure:
            failures.append(failure)
        raise Unavailable("the database cannot be used")

    _wrap(SqliteConnection, "commit", commit)


@named
def takes_no_leases():
    Dispatcher.lease_ms = property(lambda _: 0, lambda *_: None)

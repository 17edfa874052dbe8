"""Sends a webhook what it has missed. The job is a row that moves on by a chunk per commit."""

import logging
from bisect import bisect_left
from contextlib import suppress
from itertools import starmap

import msgspec
from msgspec import Struct

from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.errors import Invalid
from vigil.events.names import EVENT_NAMES, URGENT_EVENTS
from vigil.ledger.store import lock
from vigil.orgs.keys import Key, lock_as
from vigil.pages import fitting
from vigil.times import DAY, format_time, parse_duration, parse_time
from vigil.webhooks.outbox.changes import changes
from vigil.webhooks.outbox.event_log import rules_of
from vigil.webhooks.outbox.lifecycle import delivery_ids
from vigil.webhooks.outbox.queue import (
    ADD_DELIVERY,
    AT_ONCE,
    CLAIM_BYTES,
    ENQUEUE,
    drop,
    read_events,
)
from vigil.webhooks.outbox.resend import resend, standings
from vigil.webhooks.subscriptions.registry import active_webhook
from vigil.webhooks.subscriptions.webhook import Webhook

log = logging.getLogger("vigil.webhooks")

_CHUNK = 400
_CLOCK_SLACK = DAY  # Events are in time order, except where the clock was stepped.
_UNWANTED = "unsubscribed: the event no longer matches the webhook's `events` and filters"


class NewReplay(Struct, forbid_unknown_fields=True):
    since: str  # an RFC 3339 time, or how long ago, like "2d"


class ReplayStarted(Struct):
    webhook_id: int
    since: str
    older_dead: int = 0  # dead deliveries that stay so, because they are from before `since`


class _Heading(Struct):
    """An event without its data."""

    id: int
    name: str
    created_at: int
    size: int


class _Subject(Struct):
    """These fields decide whether an event is for a webhook."""

    agent_id: str | None = None
    webhook_id: msgspec.Raw = msgspec.Raw()


def locate(tx: Tx, org_id: int, since_text: str) -> tuple[int, int]:
    """Returns `since` as an instant, and the id of the first event from then on."""
    since = _parse_since(since_text, tx.now)
    end = tx.value("SELECT last_event_id + 1 FROM heads WHERE org_id = ?", org_id)

    def time_from(event_id: int) -> int:
        query = "SELECT created_at FROM events WHERE org_id = ? AND id >= ? ORDER BY id LIMIT 1"
        return int(tx.value(query, org_id, event_id) or tx.now)

    first = tx.value(
        "SELECT id FROM events WHERE org_id = ? AND id >= ? AND created_at >= ? "
        "ORDER BY id LIMIT 1",
        org_id,
        bisect_left(range(end), since - _CLOCK_SLACK, key=time_from),
        since,
    )
    return since, first or end


def count_dead_before(tx: Tx, webhook_id: int, event_id: int) -> int:
    return sum(
        tx.value(
            "SELECT count(*) FROM deliveries WHERE webhook_id = ? AND status = 'dead' "
            "AND event = ? AND event_id < ? AND dropped_because IS NULL",
            webhook_id,
            name,
            event_id,
        )
        for name in EVENT_NAMES
        if name != "ping"
    )


def start_replay(
    tx: Tx, key: Key, webhook_id: int, since: int, first_event_id: int
) -> ReplayStarted:
    """If a replay is already under way, it is widened to cover both."""
    head = lock_as(tx, key)
    active_webhook(head, webhook_id)
    started = ReplayStarted(webhook_id, format_time(since))
    for running_since, next_event_id in tx.all(
        "DELETE FROM replays WHERE webhook_id = ? RETURNING since, next_event_id", webhook_id
    ):
        since, first_event_id = min(since, running_since), min(first_event_id, next_event_id)
    job = (webhook_id, since, first_event_id, head.last_event_id)
    tx.run("INSERT INTO replays VALUES (?, ?, ?, ?)", *job)
    head.append(
        "webhook.replayed", {"by": key.name, "webhook_id": webhook_id, "since": started.since}
    )
    continue_replay(tx, key.org_id, webhook_id)
    return started


def unfinished_replays(tx: Tx) -> list[tuple[int, int]]:
    """Returns (org id, webhook id) pairs."""
    return tx.all("SELECT org_id, id FROM replays JOIN webhooks ON id = webhook_id")


def continue_replay(tx: Tx, org_id: int, webhook_id: int) -> bool:
    """Queues one chunk, and returns true while there is more to do."""
    head = lock(tx, org_id)
    job = tx.one(
        "SELECT since, next_event_id, last_event_id FROM replays WHERE webhook_id = ?", webhook_id
    )
    if job is None:  # Another node finished it, or the webhook was deactivated.
        return False
    since, next_id, last_id = job
    webhook = active_webhook(head, webhook_id)
    rows = tx.all(
        f"SELECT {columns_of(_Heading, size='length(data)')} FROM events "
        "WHERE org_id = ? AND id BETWEEN ? AND ? ORDER BY id LIMIT ?",
        *(org_id, next_id, last_id, _CHUNK),
    )
    chunk = list(starmap(_Heading, rows))
    chunk = chunk[: fitting(each.size for each in chunk)]
    events = {each.id: each for each in chunk if each.name != "ping" and each.created_at >= since}
    _send_missed(tx, webhook, events)
    if chunk and (reached := chunk[-1].id) < last_id:
        tx.run("UPDATE replays SET next_event_id = ? WHERE webhook_id = ?", reached + 1, webhook_id)
        return True
    tx.run("DELETE FROM replays WHERE webhook_id = ?", webhook_id)
    return False


def _send_missed(tx: Tx, webhook: Webhook, events: dict[int, _Heading]) -> None:
    wanted = _concerning(tx, webhook, events)
    existing = standings(tx, webhook.id, list(events))
    ids, outbox = delivery_ids(tx.now), changes(tx)
    for event in (each for each in wanted.values() if each.id not in existing):
        identity, urgent = (next(ids), webhook.id, event.id), event.name in URGENT_EVENTS
        tx.defer(ADD_DELIVERY, (*identity, tx.now, event.name, "pending"))
        tx.defer(ENQUEUE, (*identity, event.size + CLAIM_BYTES, 0, 0, AT_ONCE, None, urgent))
        outbox.totals[webhook.id].pending += 1
        outbox.handover(tx, webhook).more_due = True
    unwanted = []
    for event_id, delivery in existing.items():
        missed = delivery.counted_dead or not (delivery.received or delivery.in_flight)
        if event_id in wanted and missed:
            resend(tx, webhook, delivery, events[event_id].size, AT_ONCE)
        elif event_id in events and delivery.counted_dead:
            unwanted.append(delivery.id)
    drop(tx, unwanted, "cancelled", _UNWANTED)
    outbox.totals[webhook.id].dead -= len(unwanted)


def _concerning(tx: Tx, webhook: Webhook, events: dict[int, _Heading]) -> dict[int, _Heading]:
    """Leaves out the events that the webhook does not ask for, and its own outages."""
    wanted = {id_: each for id_, each in events.items() if each.name in webhook.events}
    outages = {id_ for id_, each in wanted.items() if each.name == "webhook.failing"}
    doubtful = wanted if webhook.settings.agents or webhook.settings.rules else outages
    rules = rules_of(tx, webhook.org_id, doubtful) if webhook.settings.rules else {}
    for event in read_events(tx, webhook.org_id, doubtful).values():
        try:
            subject = msgspec.json.decode(event.data, type=_Subject)
        except (msgspec.DecodeError, UnicodeDecodeError):
            fields = {"org": webhook.org, "webhook_id": webhook.id, "event_id": event.id}
            log.error("a replay left out an event that cannot be read", extra={"fields": fields})
            del wanted[event.id]
            continue
        own_outage = event.id in outages and bytes(subject.webhook_id) == b"%d" % webhook.id
        if own_outage or not webhook.follows(subject.agent_id, rules.get(event.id, ())):
            del wanted[event.id]
    return wanted


def _parse_since(text: str, now: int) -> int:
    since = parse_time(text)
    if since is None:
        with suppress(Invalid):
            return now - parse_duration(text, "since")
        raise Invalid(
            "since: give a time with its zone, like 2027-01-31T09:00:00Z, or how long ago, like 2d"
        )
    if since > now + DAY:
        raise Invalid(f"since: it is in the future; the time is now {format_time(now)}")
    return max(0, since)

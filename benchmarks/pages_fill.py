"""Fills a database for `pages`: 1,000 actions through the API, then copies of them in bulk.

What is rare (open holds, a quiet agent, a retired webhook, dead deliveries) comes first and is
never copied, so a query that scans from the newest row has to cross the whole history. Every kind
fills a page at both sizes, so the answers are alike and only the history differs.
"""

import asyncio
import json
from dataclasses import dataclass

from benchmarks.harness.api import each
from benchmarks.harness.processes import PATIENCE_SECONDS
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.server import Server
from vigil.db.engine import Bulk, insert_into
from vigil.db.store import Store
from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.times import DAY
from vigil.webhooks.tally import STATS_PERIOD

SEEDED = 1000
BUSY_AGENT, QUIET_AGENT = "busy", "quiet"

_ORG = 1
_PAGEFUL = 60
_COPIED = SEEDED - 2 * _PAGEFUL  # actions, and as many events
_COPIES_AT_ONCE = 50
_EVENTS = ["gate.alert", "gate.hold", "review.released", "review.rejected", "review.escalated"]
_POLICY = {
    "default": "hold",
    "hold_timeout": "1d",
    "rules": [
        {"id": name, "when": f'tool == "{name}"', "then": name} for name in ("pass", "alert")
    ],
}
_ADD_STATS = insert_into(
    "webhook_stats",
    "webhook_id bigint, period_start bigint, delivered bigint, failed bigint, duration_ms bigint",
    "ON CONFLICT DO NOTHING",
)


@dataclass(frozen=True)
class Seed:
    busy_webhook: int
    retired_webhook: int
    policy_digest: str
    rare_actions: int  # each of these three is the last id before the part that is copied
    rare_events: int
    rare_entries: int


async def seed(server: Server, receiver: Receiver) -> Seed:
    api, agents = server.api, await server.agent("*")
    digest = (await api.call("PUT", "/policy", _POLICY))["policy_digest"]
    webhooks = []
    for index in range(2):
        wanted = {"url": receiver.url(index), "events": _EVENTS}
        webhooks.append((await api.call("POST", "/webhooks", wanted))["id"])

    async def act(number: int, agent_id: str, tool: str, outcome: str | None = None) -> None:
        args = {"to": f"payee-{number}", "amount": number, "reference": "The December invoice"}
        call = {"agent_id": agent_id, "tool": tool, "args": args}
        action_id = (await agents.call("POST", "/actions", call))["action_id"]
        if outcome:
            await api.call("POST", f"/actions/{action_id}/review", {"outcome": outcome})

    async def delivered() -> None:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while any(item["pending"] for item in (await api.call("GET", "/webhooks"))["items"]):
                await asyncio.sleep(0.05)

    outcomes = [None, "escalated"] * _PAGEFUL
    await each(act(n, QUIET_AGENT, "hold", outcome) for n, outcome in enumerate(outcomes))
    await delivered()
    await api.call("DELETE", f"/webhooks/{webhooks[1]}")
    rare_entries = (await api.call("GET", "/ledger?limit=1"))["items"][0]["seq"]

    mix = [("alert", None)] * 10 + [("pass", None), ("hold", "released"), ("pass", None)] * 3
    mix += [("hold", "rejected")] * 3
    for first in range(0, _COPIED, len(mix)):
        agent_id = BUSY_AGENT if first // len(mix) % 2 else f"agent-{first}"
        await each(act(first + n, agent_id, *kind) for n, kind in enumerate(mix))
    await delivered()
    return Seed(webhooks[0], webhooks[1], digest, 2 * _PAGEFUL, 3 * _PAGEFUL, rare_entries)


def grow(store: Store, seeded: Seed, actions: int) -> None:
    """With the server stopped. The ledger's tree is real; copied rows keep their times."""
    with store.direct(write=True) as tx:
        _vary_deliveries(tx, seeded)
        _spread_stats(tx, seeded, actions)
        rows = tx.all("SELECT entry FROM ledger WHERE seq > ? ORDER BY seq", seeded.rare_entries)
        entries = [json.loads(entry) for (entry,) in rows]
        for entry in entries:
            del entry["seq"], entry["at"]
        statements = _copying(tx, store.engine.name, seeded, len(entries))
    copies = range(1, 1 - (SEEDED - actions) // _COPIED)
    for first in range(0, len(copies), _COPIES_AT_ONCE):
        numbers = [(number,) for number in copies[first : first + _COPIES_AT_ONCE]]
        with store.direct(write=True) as tx:
            head = lock(tx, _ORG)
            for statement in statements:
                tx.bulk(statement, numbers)
            for entry in entries * len(numbers):
                head.append(entry["kind"], entry)
            head.last_action_id += _COPIED * len(numbers)
            head.last_event_id += _COPIED * len(numbers)


def _vary_deliveries(tx: Tx, seeded: Seed) -> None:
    """The oldest are dead, and one in ten of the rest waits, which makes a backlog that grows."""
    own = f"webhook_id = {seeded.busy_webhook}"
    tx.run("DELETE FROM queue")
    tx.run(f"UPDATE deliveries SET status = 'dead' WHERE {own} AND event_id <= ?", _PAGEFUL)
    tx.run(
        "UPDATE deliveries SET status = 'pending' "
        "WHERE event_id > ? AND event_id / 10 * 10 = event_id",
        seeded.rare_events,
    )
    tx.run(
        "INSERT INTO queue (id, webhook_id, event_id, size, attempts, failures, due_at) "
        "SELECT id, webhook_id, event_id, 1000, 1, 1, ? FROM deliveries WHERE status = 'pending'",
        tx.now + DAY,
    )
    tx.run("UPDATE holds SET fingerprint = NULL WHERE action_id > ?", seeded.rare_actions)


def _spread_stats(tx: Tx, seeded: Seed, deliveries: int) -> None:
    """Either history lasts 30 days."""
    span = 30 * DAY
    periods = {(tx.now - span * n // deliveries) // STATS_PERIOD for n in range(deliveries)}
    count = deliveries // len(periods)
    rows = [(seeded.busy_webhook, n * STATS_PERIOD, count, 0, 20 * count) for n in sorted(periods)]
    tx.bulk(_ADD_STATS, rows)


def _copying(tx: Tx, engine: str, seeded: Seed, entries: int) -> list[Bulk]:
    on_sqlite = engine == "sqlite"

    def copy(table: str, where: str, **shifted: str) -> Bulk:
        names = tx.all(
            "SELECT name FROM pragma_table_info(?)"
            if on_sqlite
            else "SELECT attname FROM pg_attribute WHERE attnum > 0 "
            "AND attrelid = CAST(CAST(? AS text) AS regclass) ORDER BY attnum",
            table,
        )
        values = ", ".join(shifted.get(name, "{}").format(name) for (name,) in names)
        select = f"SELECT {values} FROM batch CROSS JOIN {table} WHERE {where}"
        return Bulk("copy_number bigint", f"INSERT INTO {table} {select}")

    def block(column: str, after: int, length: int = _COPIED) -> str:
        return f"{column} BETWEEN {after + 1} AND {after + length}"

    id_, seq = f"{{}} + copy_number * {_COPIED}", f"{{}} + copy_number * {entries}"
    uuid = "CAST(10000000 + copy_number AS text) || substr(CAST({} AS text), 9)"
    uuid = uuid if on_sqlite else f"CAST({uuid} AS uuid)"
    own, deliveries = f"org_id = {_ORG} AND", block("event_id", seeded.rare_events)
    agents = f"agent_id IN (SELECT id FROM agents) AND {own}"
    return [
        copy("actions", f"{own} {block('id', seeded.rare_actions)}", id=id_, ledger_seq=seq),
        copy("holds", f"{own} {block('action_id', seeded.rare_actions)}", action_id=id_),
        copy(
            "marks",
            f"{agents} {block('ledger_seq', seeded.rare_entries, entries)}",
            action_id=id_,
            ledger_seq=seq,
        ),
        copy("events", f"{own} {block('id', seeded.rare_events)}", id=id_),
        copy("deliveries", deliveries, id=uuid, event_id=id_),
        copy(
            "queue", f"id IN (SELECT id FROM deliveries WHERE {deliveries})", id=uuid, event_id=id_
        ),
        copy(
            "attempts",
            f"delivery_id IN (SELECT id FROM deliveries WHERE {deliveries})",
            delivery_id=uuid,
        ),
    ]

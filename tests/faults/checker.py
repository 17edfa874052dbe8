"""Compares what clients were told, what the receiver got, and what the API shows afterwards."""

from collections import Counter, defaultdict
from hashlib import sha256

import msgspec

from tests.faults.budgets import check_budgets
from tests.faults.journal import Promise
from vigil.errors import Invalid
from vigil.ledger import checkpoint


class Entry(msgspec.Struct, gc=False):
    seq: int
    kind: str
    event: str | None = None
    event_id: int | None = None
    action_id: int | None = None
    agent_id: str | None = None
    gate_status: str | None = None
    tool: str | None = None


async def check(journal, client, report, most_attempts):
    key = journal.admin_key
    journal.checkpoints.add(await client.insist(key, "GET", "/ledger/checkpoint"))
    texts = [item["entry"].encode() async for item in client.items(key, "/ledger")][::-1]
    entries = [msgspec.json.decode(text, type=Entry) for text in texts]
    by_seq = {entry.seq: entry for entry in entries}
    serials = {
        event["event_id"]: event["data"].get("serial")
        async for event in client.items(key, "/events")
    }
    _check_numbering(entries, report)
    _check_checkpoints(journal, texts, report)
    _check_publications(journal, by_seq, serials, report)
    _check_answers(journal, by_seq, report)
    _check_gate_history(entries, report)
    check_budgets(journal, entries, report)
    for hook in journal.hooks:
        owed = {entry.event_id for entry in entries if entry.event in hook.events}
        async for delivery in client.items(key, f"/webhooks/{hook.id}/deliveries"):
            event_id = delivery["event_id"]
            report.expect(event_id in owed, Promise.SAME_ID, "a delivery too many:", delivery)
            owed.discard(event_id)
            _check_delivery(delivery, hook.arrivals.get(event_id), most_attempts, report)
        report.figures["lost"] += len(owed)
        for event_id in owed:
            report.expect(False, Promise.DELIVERED, "event", event_id, "has no delivery")
        for event_id, arrivals in hook.arrivals.items():
            stored = event_id in serials and serials[event_id] == arrivals.serial
            report.expect(stored, Promise.STORED_ONCE, "sent, but not stored:", arrivals)


def _check_delivery(delivery, arrivals, most_attempts, report):
    accepted = arrivals.accepted if arrivals else 0
    if delivery["status"] == "dead":
        fate = "dead" if delivery["attempts"] == most_attempts else "lost"
    else:
        fate = "delivered" if delivery["status"] == "delivered" and accepted else "lost"
    report.figures[fate] += 1
    report.figures["repeats"] += max(0, accepted - 1)
    report.expect(fate != "lost", Promise.DELIVERED, delivery, "arrived as", arrivals)
    if arrivals:
        report.expect(arrivals.id == delivery["id"], Promise.SAME_ID, delivery, "was", arrivals)


def _check_numbering(entries, report):
    report.figures["ledger entries"] += len(entries)
    for before, entry in zip([Entry(0, ""), *entries], entries, strict=False):
        report.expect(entry.seq == before.seq + 1, Promise.GAP_FREE, entry, "follows", before)


def _check_checkpoints(journal, texts, report):
    claimed = defaultdict(set)
    for note in journal.checkpoints:
        try:
            seen = checkpoint.verify(note, journal.ledger_key)
            claimed[seen.size].add(seen.root)
        except Invalid as error:
            report.expect(False, Promise.CHECKPOINTS, error, note)
    report.figures["checkpoints"] += len(journal.checkpoints)
    roots = dict(_roots(texts, claimed))
    for size, claims in claimed.items():
        report.expect(claims == {roots.get(size)}, Promise.CHECKPOINTS, "the root at size", size)


def _roots(texts, sizes):
    """RFC 9162's tree hash at each of the sizes, without the server's own Merkle code."""
    peaks = []
    for size, text in enumerate(texts, 1):
        node, pairs = sha256(b"\x00" + text).digest(), size
        while pairs % 2 == 0:
            node, pairs = sha256(b"\x01" + peaks.pop() + node).digest(), pairs // 2
        peaks.append(node)
        if size in sizes:
            for peak in reversed(peaks[:-1]):
                node = sha256(b"\x01" + peak + node).digest()
            yield size, node


def _check_publications(journal, by_seq, serials, report):
    for serial, (event_id, seq) in journal.published.items():
        stored = serials.get(event_id) == serial
        report.figures["lost"] += not stored
        report.expect(stored, Promise.DELIVERED, "acknowledged event", event_id, "is gone")
        recorded = seq in by_seq and by_seq[seq].event_id == event_id
        report.expect(recorded, Promise.GAP_FREE, "entry", seq, "is not event", event_id)
    copies = Counter(serial for serial in serials.values() if serial is not None)
    for serial, count in copies.items():
        report.expect(count == 1, Promise.STORED_ONCE, "serial", serial, "has", count, "events")
    for request in journal.unanswered:
        stored = sum(serial in copies for serial in request)
        report.expect(stored in (0, len(request)), Promise.STORED_ONCE, stored, "of", request)
        report.figures[f"unanswered publishes, {'stored' if stored else 'not stored'}"] += 1


def _check_answers(journal, by_seq, report):
    users = defaultdict(list)
    for name, agent, answer in journal.decisions:
        entry, action_id = by_seq.get(answer["ledger_seq"]), answer["action_id"]
        uses = answer["allowed"] and answer["gate_status"] == "hold"
        told = ("release.used", None) if uses else ("action.decided", answer["gate_status"])
        recorded = entry and (entry.agent_id, entry.action_id, entry.kind, entry.gate_status)
        promise = Promise.FAILS_CLOSED if answer["allowed"] else Promise.GAP_FREE
        report.expect(recorded == (agent, action_id, *told), promise, answer, "is not", entry)
        if uses:
            users[action_id].append(name)
    report.figures["gate calls"] += len(journal.decisions)
    for action_id, names in users.items():
        report.expect(len(names) == 1, Promise.USED_ONCE, "action", action_id, "allowed", names)
    reviews = {(entry.action_id, entry.event) for entry in by_seq.values() if entry.action_id}
    for action_id, outcome in journal.verdicts:
        recorded = (action_id, f"review.{outcome}") in reviews
        report.expect(recorded, Promise.GAP_FREE, "no entry says", action_id, "was", outcome)


def _check_gate_history(entries, report):
    collapsed, collapsed_at, held_at = set(), {}, {}
    decided, usable = set(), set()
    for entry in entries:
        agent, action_id = entry.agent_id, entry.action_id
        if entry.kind == "agent.restored":
            collapsed.discard(agent)
        elif entry.event == "gate.collapse":
            collapsed.add(agent)
            collapsed_at[agent] = entry.seq
        elif entry.kind == "action.decided":
            obeyed = agent not in collapsed or entry.gate_status == "collapse"
            report.expect(obeyed, Promise.COLLAPSE, entry)
            held_at[action_id] = entry.seq
        elif entry.event in ("review.released", "review.rejected"):
            report.expect(action_id not in decided, Promise.USED_ONCE, "a second verdict:", entry)
            decided.add(action_id)
            if entry.event == "review.released":
                usable.add(action_id)
        elif entry.kind == "release.used":
            report.figures["releases used"] += 1
            report.expect(action_id in usable, Promise.USED_ONCE, entry)
            usable.discard(action_id)
            voided = collapsed_at.get(agent, 0) > held_at.get(action_id, 0)
            report.expect(not voided, Promise.COLLAPSE, entry)

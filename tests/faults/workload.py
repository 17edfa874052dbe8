"""One org's load: publishers, agents, reviewers, admins, and a collector of checkpoints."""

import asyncio
import itertools
from functools import partial

from tests.faults.budgets import BUDGET, PRICES
from tests.faults.journal import Promise
from tests.faults.receiver import Hook
from tests.support.server import GATE_EVENTS, REVIEW_EVENTS

_VERDICTS = {"read": "pass", "tip": "pass", "mail": "alert", "wipe": "collapse"}
_POLICY = {
    "default": "hold",
    "rules": [
        {"id": tool, "when": f'tool == "{tool}"', "then": then} for tool, then in _VERDICTS.items()
    ],
}
_PRICED = {"when": "has(args.amount)", "add": "args.amount"}
_BUDGETS = {
    "default": "abstain",
    "counters": {
        "spent": _PRICED | {"per": "agent", "over": "365d"},
        "spent_by_all": _PRICED | {"per": "org"},
    },
    "rules": [
        {
            "id": "budget",
            "when": f"has(args.amount) && counters.spent + args.amount > {BUDGET}",
            "then": "deny",
        },
        {
            "id": "peek",
            "when": 'tool == "peek" && counters.spent + counters.spent_by_all >= 0',
            "then": "hold",
        },
    ],
}


class Workload:
    def __init__(self, journal, client, report, chance, plan):
        self.journal = journal
        self.stopping = False
        self._client = client
        self._report = report
        self._chance = chance
        self._largest_batch = plan.largest_batch
        self._enough_events = plan.events
        self._numbers = itertools.count()
        self._next_serial = 0
        self._admin = partial(client.insist, journal.admin_key)

    async def set_up(self, receiver):
        journal = self.journal
        await self._admin("PUT", "/policy", _POLICY)
        await self._admin("PUT", "/policy?name=budgets", _BUDGETS)
        wanted = {"name": "platform", "scopes": ["agent"], "agent_id": "*"}
        journal.agent_key = (await self._admin("POST", "/keys", wanted))["key"]
        journal.ledger_key = (await self._admin("GET", "/ledger/key"))["key"]
        for events in (GATE_EVENTS + REVIEW_EVENTS, REVIEW_EVENTS):
            hook = Hook(events)
            wanted = {"url": receiver.add(hook), "events": events}
            made = await self._admin("POST", "/webhooks", wanted)
            hook.id, hook.secret = made["id"], made["secret"].encode()
            journal.hooks.append(hook)

    async def run(self):
        async def repeat(step):
            while not self.stopping:
                await step()

        steps = [self._publish_batch, self._publish_one, self._hold_and_race] * 2
        async with asyncio.TaskGroup() as workers:
            for step in [*steps, self._spend_a_budget, self._call_freely, self._collect_checkpoint]:
                workers.create_task(repeat(step))

    async def _publish_one(self):
        await self._publish(1)
        await asyncio.sleep(0.005)

    async def _publish_batch(self):
        backlog = len(self.journal.published) - len(self.journal.hooks[0].arrivals)
        if backlog > 40 * self._largest_batch:  # keeps the end of a run short
            await asyncio.sleep(0.01)
            return
        enough = self._report.figures["acknowledged events"] > self._enough_events
        await self._publish(self._chance.randint(2, 10 if enough else self._largest_batch))

    async def _publish(self, count):
        serials = range(self._next_serial, self._next_serial + count)
        self._next_serial += count
        events = [
            {"event": "gate.alert", "data": {"agent_id": "outside", "serial": serial}}
            for serial in serials
        ]
        body = events if count > 1 else events[0]
        if self._chance.random() < 0.5:
            receipts = await self._admin("POST", "/events", body, ticket=f"publish-{serials[0]}")
            self._report.expect(receipts, Promise.STORED_ONCE, "a conflict for", serials)
        else:
            answer = await self._client.once(self.journal.admin_key, "POST", "/events", body)
            receipts = answer.body if answer.status == 202 else None
        if receipts is None:
            self.journal.unanswered.append(serials)
            await asyncio.sleep(0.02)
            return
        for serial, receipt in zip(serials, receipts if count > 1 else [receipts], strict=True):
            self.journal.published[serial] = (receipt["event_id"], receipt["ledger_seq"])
        self._report.figures["acknowledged events"] += count

    async def _call_freely(self):
        await self._call("steady", self._chance.choice(["read", "mail"]))
        await asyncio.sleep(0.005)

    async def _hold_and_race(self):
        """Each story has an agent of its own, as a request given up on may still take effect."""
        agent, roll = f"agent-{next(self._numbers)}", self._chance.random
        action_id = (await self._call(agent, "pay"))["action_id"]
        outcomes = ["released", "rejected"] if roll() < 0.2 else ["released"]
        await asyncio.gather(*(self._review(action_id, outcome) for outcome in outcomes))
        if roll() < 0.5:
            await self._race_to_use(agent)
            return
        granted = f"granted-{agent}"
        await self._call(agent, "read", granted)
        rivals = [self._race_to_use(agent)] if roll() < 0.5 else []
        await asyncio.gather(self._collapse(agent), *rivals)
        refused = [await self._call(agent, "pay"), await self._replay(agent, "read", granted)]
        await self._admin("POST", f"/agents/{agent}/restore", {"note": "checked"})
        refused.append(await self._call(agent, "pay"))
        for answer in refused:
            self._report.expect(not answer["allowed"], Promise.COLLAPSE, agent, "got", answer)

    async def _spend_a_budget(self):
        """Tips and a released refund race for one budget. Then a hold shows the counters."""
        agent = f"spender-{next(self._numbers)}"
        await self._review((await self._call(agent, "refund"))["action_id"], "released")
        tools = ["refund", *["tip"] * 7]
        self._chance.shuffle(tools)
        await asyncio.gather(*(self._call(agent, tool) for tool in tools))
        peek = await self._call(agent, "peek")
        action = await self._admin("GET", f"/actions/{peek['action_id']}")
        read = [reading for one in action["objections"] for reading in one["counters"]]
        values = {reading["name"]: reading["value"] for reading in read}
        self.journal.readings.append((peek["ledger_seq"], agent, values))
        self._report.figures["budgets raced for"] += 1

    async def _race_to_use(self, agent):
        await asyncio.gather(*(self._call(agent, "pay") for _ in range(3)))

    async def _review(self, action_id, outcome):
        if await self._admin("POST", f"/actions/{action_id}/review", {"outcome": outcome}):
            self.journal.verdicts.append((action_id, outcome))

    async def _collapse(self, agent):
        if self._chance.random() < 0.5:
            await self._call(agent, "wipe")
        else:
            await self._admin("POST", f"/agents/{agent}/collapse", {"note": "drill"})
        self._report.figures["collapses"] += 1

    async def _call(self, agent, tool, ticket=None):
        name = f"call-{next(self._numbers)}"
        if ticket is None and self._chance.random() < 0.7:
            ticket = name
        answer = await self._submit(agent, tool, ticket=ticket)
        self.journal.decisions.append((name, agent, answer))
        return answer

    async def _replay(self, agent, tool, ticket):
        return await self._submit(agent, tool, ticket=ticket, repeat=True)

    async def _submit(self, agent, tool, **how):
        args = {"amount": float(PRICES[tool])} if tool in PRICES else {"to": "acme-rent"}
        body = {"agent_id": agent, "tool": tool, "args": args}
        return await self._client.insist(self.journal.agent_key, "POST", "/actions", body, **how)

    async def _collect_checkpoint(self):
        self.journal.checkpoints.add(await self._admin("GET", "/ledger/checkpoint"))
        await asyncio.sleep(0.05)

"""Adds up what the ledger shows was allowed, and compares that with the budget and the counters."""

from collections import Counter, defaultdict
from decimal import Decimal

from tests.faults.journal import Promise

BUDGET = Decimal("0.5")  # for each agent
PRICES = {"tip": Decimal("0.1"), "refund": Decimal("0.2")}  # The ledger has tools, not amounts.


def check_budgets(journal, entries, report):
    """A reading is compared with the entries before it, since a lost request may yet arrive."""
    readings = defaultdict(list)
    for seq, agent, values in journal.readings:
        readings[seq].append((agent, {name: Decimal(str(one)) for name, one in values.items()}))
    tools, spent, spent_by_all = {}, Counter(), 0
    for entry in entries:
        for agent, shown in readings[entry.seq]:
            added_up = {"spent": spent[agent], "spent_by_all": spent_by_all}
            report.expect(shown == added_up, Promise.COUNTED, agent, shown, "is not", added_up)
            report.figures["counters checked"] += len(shown)
        if entry.kind == "action.decided":
            tools[entry.action_id] = entry.tool
        allowed = entry.kind == "release.used" or entry.gate_status == "pass"
        if allowed and (price := PRICES.get(tools.get(entry.action_id))):
            spent[entry.agent_id] += price
            spent_by_all += price
    for agent, total in spent.items():
        report.expect(total <= BUDGET, Promise.BUDGET, agent, "spent", total)

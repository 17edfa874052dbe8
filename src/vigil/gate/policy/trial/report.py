"""Sums up what a policy would change or interrupt."""

from collections import Counter
from typing import Any

from vigil.gate.policy.model import STRICTNESS, Status
from vigil.gate.policy.settling.combination import Ruling


class Report:
    def __init__(self) -> None:
        self.skipped = self.unreadable = self.uncovered = 0
        self._uncompared = 0
        self._verdicts: Counter[Status] = Counter()
        self._changes: dict[tuple[object, ...], dict[str, Any]] = {}
        self._interruptions: dict[tuple[str, str | None], dict[str, Any]] = {}

    def add(self, place: str, tool: str, was: Status | None, ruling: Ruling) -> None:
        verdict = ruling.verdict
        self._verdicts[verdict.status] += 1
        self._uncompared += was is None
        if verdict.status != was:
            kind = {"tool": tool, "was": was, "now": verdict.status}
            kind |= {"policy": ruling.policy, "rule": verdict.rule}
            first = {**kind, "calls": 0, "first": place}
            self._changes.setdefault((*kind.values(),), first)["calls"] += 1
        # A call counts once for each rule that stopped it, each program or tool, and each review.
        parts: dict[tuple[str, str | None], str | None] = {}
        for each in verdict.objections:
            parts.setdefault(("rule", each.rule), each.part)
            parts.setdefault(("program", each.program or tool), each.part)
            for review in each.reviews if verdict.status == "hold" else ():
                parts.setdefault(("review", str(review)), each.part)
        for (column, name), part in parts.items():
            first = {column: name, "calls": 0, "first": place, "example": part or tool}
            self._interruptions.setdefault((column, name), first)["calls"] += 1

    def summary(self) -> dict[str, Any]:
        verdicts, changes = self._verdicts, self._changes.values()
        interruptions = sorted(self._interruptions.values(), key=lambda row: -row["calls"])
        return {
            "calls": verdicts.total(),
            "skipped": self.skipped,
            "unreadable": self.unreadable,
            "uncovered": self.uncovered,
            "uncompared": self._uncompared,
            "changed": sum(change["calls"] for change in changes if change["was"]),
            "verdicts": {status: verdicts[status] for status in STRICTNESS if verdicts[status]},
            "changes": sorted(changes, key=lambda change: -change["calls"]),
            "interrupted": verdicts.total() - verdicts["pass"] - verdicts["alert"],
            "rules": [row for row in interruptions if "rule" in row],
            "programs": [row for row in interruptions if "program" in row],
            "reviews": [row for row in interruptions if "review" in row],
        }

"""Judges earlier calls under a new policy, and reports what would change or interrupt."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct

from vigil import jsontext
from vigil.errors import Invalid
from vigil.gate.policy.evaluator import Evaluator
from vigil.gate.policy.model import STRICTNESS, Call, Objection, Status, Verdict
from vigil.gate.policy.rules import Policy

Records = Iterator[tuple[str, Any]]  # Each call comes with its place, such as "line 3".


class _Record(Struct):
    tool: str
    args: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    agent_id: str = "example"
    gate_status: Status | None = None
    bii_before: Annotated[float, Meta(ge=0, le=1)] | None = None
    action_id: int | None = None
    rule: str | None = None
    objections: list[Objection] | None = None

    def __post_init__(self) -> None:
        """An `ask` is recorded as a hold if nobody could be asked, or if a grant covered it."""
        if {objection.status for objection in self.objections or ()} == {"ask"}:
            self.gate_status = "ask"


class _Interruptions:
    """Counts each call once for each rule that stopped it, and once for each program or tool."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str | None], dict[str, Any]] = {}

    def add(self, call: Call, verdict: Verdict, place: str) -> None:
        parts: dict[tuple[str, str | None], str | None] = {}
        for each in verdict.objections:
            parts.setdefault(("rule", each.rule), each.part)
            parts.setdefault(("program", each.program or call.tool), each.part)
        for (kind, name), part in parts.items():
            first = {kind: name, "calls": 0, "first": place, "example": part or call.tool}
            self._rows.setdefault((kind, name), first)["calls"] += 1

    def most(self, kind: str) -> list[dict[str, Any]]:
        rows = (row for row in self._rows.values() if kind in row)
        return sorted(rows, key=lambda row: -row["calls"])


async def replay(policy: Policy, records: Records) -> dict[str, Any]:
    verdicts: Counter[Status] = Counter()
    changes: dict[tuple[object, ...], dict[str, Any]] = {}
    interruptions = _Interruptions()
    skipped = uncompared = unreadable = 0
    evaluator = Evaluator()
    try:
        for place, data in records:
            if data is None:
                unreadable += 1
                continue
            try:
                record = jsontext.shape(data, _Record)
            except Invalid as error:
                raise Invalid(f"{place}: {error}") from None
            if _cannot_be_replayed(record):
                skipped += 1
                continue
            call = Call(record.agent_id, record.tool, record.args or {}, record.context or {})
            bii = 1.0 if record.bii_before is None else record.bii_before
            verdict = await evaluator.judge(policy, call, bii)
            assert verdict
            verdicts[verdict.status] += 1
            interruptions.add(call, verdict, place)
            uncompared += record.gate_status is None
            if verdict.status != record.gate_status:
                kind = {"tool": call.tool, "was": record.gate_status}
                kind |= {"now": verdict.status, "rule": verdict.rule}
                change = changes.setdefault((*kind.values(),), {**kind, "calls": 0, "first": place})
                change["calls"] += 1
    finally:
        await evaluator.close()
    return {
        "policy_digest": policy.digest,
        "calls": verdicts.total(),
        "skipped": skipped,
        "unreadable": unreadable,
        "uncompared": uncompared,
        "changed": sum(change["calls"] for change in changes.values() if change["was"]),
        "verdicts": {status: verdicts[status] for status in STRICTNESS if verdicts[status]},
        "changes": sorted(changes.values(), key=lambda change: -change["calls"]),
        "interrupted": verdicts.total() - verdicts["pass"] - verdicts["alert"],
        "rules": interruptions.most("rule"),
        "programs": interruptions.most("program"),
    }


def _cannot_be_replayed(record: _Record) -> bool:
    """Whether it is a recorded action whose arguments are erased, or whose agent was collapsed."""
    collapsed = record.gate_status == "collapse" and record.rule is None
    return record.action_id is not None and (record.args is None or collapsed)

"""Works out what a call would add to each counter, and under which key."""

from collections.abc import Mapping
from decimal import Decimal
from hashlib import sha256
from typing import Any

from msgspec import Struct

from vigil.gate.policy.cel.lookalikes import plain_value
from vigil.gate.policy.cel.runtime import Program, Runtime
from vigil.gate.policy.judging.findings import FAILED, Finding, If
from vigil.gate.policy.model import Call
from vigil.gate.policy.settling.amounts import DIGITS, amount
from vigil.gate.policy.settling.assessment import CounterUse
from vigil.gate.policy.settling.formula import Formula, simplify
from vigil.gate.policy.tool_names import canonical_tool

MAX_KEY = 4096

_NO_KEY = {
    "conversation": "context.conversation_id is missing or unusable",
    "owner": "the agent has no owner",
}
_BAD_KEY = f"its key is missing, or is not a whole number or a text of 1 to {MAX_KEY:,} characters"
_BAD_AMOUNT = f"its amount is missing, negative, or not a number within {DIGITS} digits"


class CompiledCounter(Struct, frozen=True):
    name: str
    programs: tuple[Program, ...]  # A call is counted if all of these are true.
    add: Formula
    per: str | Program
    over: int | None


class Counting:
    """One call's dealings with a policy's counters. The runtime must have begun with that call."""

    def __init__(
        self, runtime: Runtime, counters: Mapping[str, CompiledCounter], call: Call
    ) -> None:
        self.refusals: list[Finding] = []  # A call that cannot be counted must not run.
        self._runtime, self._counters, self._call = runtime, counters, call
        self._variables: dict[str, Any] = {}
        self._keys: dict[str, bytes | None] = {}
        self._amounts: dict[str, Decimal] = {}

    def count(self, counters: list[CompiledCounter], variables: dict[str, Any]) -> None:
        """This is called for each spelling of the tool, and counts the call at most once."""
        self._variables, runtime = variables, self._runtime
        is_second_spelling = variables["tool"] != self._call.tool
        for counter in counters:
            matched = counter.name not in self._amounts and runtime.run_all(counter.programs)
            if matched:
                self._add(counter)
            elif matched is None and (runtime.exhausted or not is_second_spelling):
                self._refuse(counter, f"its `when` failed, because {FAILED}")

    def find_key(self, name: str) -> bytes | None:
        if name not in self._keys:
            text = self._key_text(self._counters[name].per)
            self._keys[name] = None if text is None else sha256(text.encode()).digest()
        return self._keys[name]

    def why_no_key(self, name: str) -> str:
        per = self._counters[name].per
        return _NO_KEY[per] if isinstance(per, str) else _BAD_KEY

    def uses(self, findings: list[Finding]) -> tuple[CounterUse, ...]:
        read = {name for one in findings if type(one.proviso) is If for name in one.proviso.reads}
        uses = []
        for name, key in self._keys.items():
            added, counter = self._amounts.get(name), self._counters[name]
            if key and (added or name in read):
                own = counter.per in ("agent", "conversation")
                uses.append(CounterUse(name, key, counter.over, added or None, own))
        return tuple(uses)

    def _add(self, counter: CompiledCounter) -> None:
        added = amount(simplify(counter.add, lambda leaf: leaf.value(self._runtime)))
        if added is None or added < 0:
            self._refuse(counter, _BAD_AMOUNT)
        elif self.find_key(counter.name) is None:
            self._refuse(counter, self.why_no_key(counter.name))
        else:
            self._amounts[counter.name] = added

    def _refuse(self, counter: CompiledCounter, cause: str) -> None:
        cause = "it is too costly" if self._runtime.exhausted else cause
        self.refusals.append(
            Finding("deny", None, f"the counter {counter.name} cannot count it, as {cause}")
        )

    def _key_text(self, per: str | Program) -> str | None:
        call = self._call
        if isinstance(per, Program):
            # Both spellings of an MCP tool must share a key.
            spelling, self._variables["tool"] = self._variables["tool"], canonical_tool(call.tool)
            value = self._runtime.value(per)
            self._variables["tool"] = spelling
            return _as_key(value)
        if per == "conversation":
            conversation = _as_key(call.context.get("conversation_id"))
            return conversation and f"{call.agent_id}\n{conversation}"
        return {"agent": call.agent_id, "owner": call.owner, "org": ""}[per]


def _as_key(value: object) -> str | None:
    """Values that a tool may take for the same, such as 42, "42" and "42 ", share a key."""
    if type(value) is str:
        return (plain_value(value) or None) if len(value) <= MAX_KEY else None
    number = amount(value)
    return str(number) if number is not None and number == int(number) else None

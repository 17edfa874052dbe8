"""A compiled policy, and how it decides.

The strictest verdict wins; among equals, the rule with the strictest `then`, then the earliest.
The part of a rule that reads only the tool, the agent and the lists is its guard. Guards are
evaluated once per tool and agent, and the rules that can still match are cached as a plan.
"""

from collections.abc import Generator
from decimal import Decimal
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import asdict

from vigil.gate.policy.cel.runtime import BRIEF, Allowance, Program, Runtime
from vigil.gate.policy.cel.syntax import Node, operands, parse
from vigil.gate.policy.cel.translate import Translator
from vigil.gate.policy.document import JSON, Document, Rule
from vigil.gate.policy.model import STRICTNESS, Call, Mistake, Status, Verdict
from vigil.gate.policy.tool_names import canonical_tool
from vigil.times import parse_duration

_PLANNING = BRIEF._replace(seconds=0.02)
_MAX_PLANS = 4096
_MAX_NAME = 256  # The plan for a tool or an agent with a longer name is not cached.
_SHOWN_NAME = 128


class _Compiled(NamedTuple):
    rule: Rule
    guard: tuple[Program, ...]  # `guard` and `rest` each hold one program or none.
    rest: tuple[Program, ...]
    on_failure: Status


class _Step(NamedTuple):
    programs: tuple[Program, ...]  # The rule matches if all of these are true.
    rank: int
    failure_rank: int
    compiled: _Compiled


class Policy:
    def __init__(self, fields: Document, unmatched: str = "no rule matched") -> None:
        """A policy without its rules, which `compile` adds."""
        self.fields = fields
        self.document = JSON.encode(fields)
        self.digest = f"sha256:{sha256(self.document).hexdigest()}"
        self.hold_timeout = parse_duration(fields.hold_timeout, "hold_timeout")
        self.reads_bii = False
        self._unmatched = unmatched
        self._runtime = Runtime(
            {
                name: [float(item) if type(item) is Decimal else item for item in items]
                for name, items in fields.lists.items()
            }
        )
        self._rules: list[_Compiled] = []
        self._guards_read_agent = False
        self._computes_with_tool = False
        self._plans: dict[tuple[str, str, str], list[_Step]] = {}

    def compile(self) -> Generator[None, None, None]:
        """Compiles the rules, and yields often so that the caller can let other work run."""
        translator = Translator(self._runtime)
        for at, rule in enumerate(self.fields.rules):
            strict = STRICTNESS[rule.then] > min(
                STRICTNESS[self.fields.default], STRICTNESS["alert"]
            )
            try:
                guard, rest = _split(parse(rule.when))
                yield
                guards = (translator.program(guard, strict),) if guard else ()
                yield
                rests = (translator.program(rest, strict),) if rest else ()
                while translator.unchecked_patterns:
                    yield
                    translator.check_pattern(translator.unchecked_patterns.pop())
            except Mistake as mistake:
                raise Mistake(str(mistake), "rules", at, "when") from None
            self._guards_read_agent |= guard is not None and _reads(guard, "agent_id")
            mildest: Status = "deny" if rule.then in ("deny", "collapse") else "hold"
            on_failure = max(mildest, self.fields.default, key=STRICTNESS.__getitem__)
            self._rules.append(_Compiled(rule, guards, rests, on_failure))
        self._rules.sort(key=lambda compiled: -STRICTNESS[compiled.rule.then])
        self.reads_bii = "bii" in translator.variables_read
        self._computes_with_tool = "tool" in translator.variables_read

    def decide(self, call: Call, bii: float, allowance: Allowance) -> tuple[Verdict, bool]:
        """The verdict, and False if a rule ran out of allowance and so counted as failed."""
        name = canonical_tool(call.tool)
        step, failed, complete = self._strictest(call, call.tool, bii, allowance)
        verdict = self._verdict(name, step, failed, complete)
        # Comparisons allow for both spellings by themselves, but `tool + ":"` and the like cannot.
        if complete and self._computes_with_tool and name != call.tool:
            step, failed, complete = self._strictest(call, name, bii, allowance)
            if step and not (failed and complete):
                other = self._verdict(name, step, failed, complete)
                verdict = max(verdict, other, key=lambda each: STRICTNESS[each.status])
        return verdict, complete

    def _strictest(
        self, call: Call, tool: str, bii: float, allowance: Allowance
    ) -> tuple[_Step | None, bool, bool]:
        """The rule that decides, whether it failed, and whether the allowance was enough."""
        key = (tool, call.tool, call.agent_id if self._guards_read_agent else "")
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plan(key)
        runtime = self._runtime
        begun = False
        best: _Step | None = None
        best_rank, failed, complete = -1, False, True
        for step in plan:
            if best_rank >= step.rank and best_rank >= step.failure_rank:
                break
            matched: bool | None = True
            for program in step.programs:
                if not begun:
                    begun = True
                    runtime.begin(_variables(call, tool, bii), allowance)
                answer = runtime.run(program)
                if answer is not True:
                    matched = answer
                    if answer is False:
                        break
            if matched is False:
                continue
            rank = step.rank if matched else step.failure_rank
            if rank > best_rank:
                best, best_rank, failed = step, rank, not matched
            if not matched and runtime.exhausted:
                complete = False
                break
        return best, failed, complete

    def _plan(self, key: tuple[str, str, str]) -> list[_Step]:
        self._runtime.begin({"tool": key[0], "tool_as_sent": key[1], "agent_id": key[2]}, _PLANNING)
        plan = []
        for compiled in self._rules:
            rule, guard, rest, on_failure = compiled
            answer = self._runtime.run(guard[0]) if guard else True
            if answer is not False:
                programs = rest if answer else guard + rest
                plan.append(
                    _Step(programs, STRICTNESS[rule.then], STRICTNESS[on_failure], compiled)
                )
        if max(map(len, key)) <= _MAX_NAME:
            if len(self._plans) >= _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = plan
        return plan

    def _verdict(self, tool: str, step: _Step | None, failed: bool, complete: bool) -> Verdict:
        if len(tool) > _SHOWN_NAME:
            tool = tool[:_SHOWN_NAME] + "…"
        if step is None:
            return Verdict(self.fields.default, None, f"{tool}: {self._unmatched}.")
        rule = step.compiled.rule
        if not failed:
            reason = f"{tool}: rule {rule.id} matched. {rule.reason}".rstrip()
            return Verdict(rule.then, rule.id, reason)
        cause = (
            "a field is missing, a value has an unexpected type or form, a text differs from the "
            "policy's only in spacing or look-alike characters, or the result is not a boolean"
            if complete
            else "it is too costly on this call"
        )
        status = step.compiled.on_failure
        reason = f"{tool}: rule {rule.id} failed, which counts as a {status}: {cause}."
        return Verdict(status, rule.id, reason)


def _variables(call: Call, tool: str, bii: float) -> dict[str, object]:
    return asdict(call) | {"tool": tool, "tool_as_sent": call.tool, "bii": float(bii)}


def _reads(tree: Node, *variables: str) -> bool:
    return any(node.kind == "name" and node.text in variables for node in tree.walk())


def _reads_call(tree: Node) -> bool:
    return _reads(tree, "args", "context", "bii")


def _join(sign: str, nodes: list[Node]) -> Node | None:
    return Node("chain", sign, tuple(nodes)) if len(nodes) > 1 else next(iter(nodes), None)


def _guard_of(tree: Node) -> Node | None:
    """A condition on the tool and agent alone: where it is false, so is the tree."""
    if not _reads_call(tree):
        return tree
    if tree.kind != "chain":
        return None
    guards = [guard for part in tree.parts if (guard := _guard_of(part))]
    if tree.text == "||" and len(guards) < len(tree.parts):
        return None
    return _join(tree.text, guards)


def _split(tree: Node) -> tuple[Node | None, Node | None]:
    """A guard and a rest, such that `guard && rest` has the tree's value.

    This holds with failures too, because in CEL `false && failure` is false in either order.
    """
    return _guard_of(tree), _join("&&", list(filter(_reads_call, operands(tree, "&&"))))


NO_POLICY = Policy(
    Document("hold", "1h", {}, [], []),
    unmatched="no policy is set, so every call is held; set one with `vigil policy push`",
)
NO_POLICY.digest = f"sha256:{sha256().hexdigest()}"  # No real policy can have this digest.

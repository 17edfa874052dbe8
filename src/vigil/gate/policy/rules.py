"""A compiled policy, and how it assesses a call.

The strictest verdict wins; among equals, the rule with the strictest `then`, then the earliest.
The part of a rule that reads only the tool, the agent and the lists is its guard. Guards are
evaluated once per tool and agent, and the rules that can still match are cached as a plan.
"""

from collections.abc import Generator, Iterable, Iterator
from decimal import Decimal
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from vigil.gate.policy import shell
from vigil.gate.policy.cel.conversions import moment
from vigil.gate.policy.cel.runtime import BRIEF, Allowance, Program, Runtime
from vigil.gate.policy.document import JSON, Document
from vigil.gate.policy.judging.compiler import Compiler, located
from vigil.gate.policy.judging.counting import CompiledCounter, Counting
from vigil.gate.policy.judging.findings import WHOLE_CALL, Finding, If, Reporter
from vigil.gate.policy.judging.judgement import Judgement, Step
from vigil.gate.policy.model import STRICTNESS, Call, shown_tool
from vigil.gate.policy.settling.assessment import Assessment
from vigil.gate.policy.settling.combination import NO_DIGEST
from vigil.gate.policy.subjects import Subject, named_files, shell_parts
from vigil.gate.policy.tool_names import canonical_tool
from vigil.times import parse_duration

Guarded = TypeVar("Guarded", bound=Step | CompiledCounter)
# The second is False if the allowance ran out, which the assessment counts as a failure.
Attempt = tuple[Assessment, bool]

_PLANNING = BRIEF._replace(seconds=0.02)
_MAX_PLANS = 4096
_MAX_NAME = 256  # The plan for a tool or an agent with a longer name is not cached.


class _Plan(NamedTuple):
    steps: list[Step]
    counters: list[CompiledCounter]


class Policy:
    def __init__(self, fields: Document, unmatched: str = "no rule matched") -> None:
        """A policy without its rules, which `compile` adds."""
        self.fields = fields
        self.document = JSON.encode(fields)
        self.digest = f"sha256:{sha256(self.document).hexdigest()}"
        self.hold_timeout = parse_duration(fields.hold_timeout, "hold_timeout")
        self.reads_bii = self.reads_now = False
        self._unmatched = unmatched
        self._default = None if fields.default == "abstain" else fields.default
        self._runtime = Runtime(
            {
                name: [float(item) if type(item) is Decimal else item for item in items]
                for name, items in fields.lists.items()
            }
        )
        self._rules: list[tuple[Program | None, Step]] = []
        self._counters: list[tuple[Program | None, CompiledCounter]] = []
        self._counters_by_name: dict[str, CompiledCounter] = {}
        self._guards_read_agent = False
        self._computes_with_tool = False
        self._plans: dict[tuple[str, str, str], _Plan] = {}
        self._grant: Program | None = None
        self._shell = {canonical_tool(tool): name for tool, name in fields.shell.items()}
        self._files = {canonical_tool(tool): uses for tool, uses in fields.files.items()}

    def compile(self) -> Generator[None, None, None]:
        """Compiles the rules, and yields often so that the caller can let other work run."""
        compiler = Compiler(self._runtime, self.fields)
        for name, counter in self.fields.counters.items():
            with located("counters", name):
                self._counters.append((yield from compiler.counter(name, counter)))
        self._counters_by_name = {counter.name: counter for _, counter in self._counters}
        for at, rule in enumerate(self.fields.rules):
            with located("rules", at):
                self._rules.append((yield from compiler.rule(rule)))
        self._rules.sort(key=lambda compiled: -STRICTNESS[compiled[1].rule.then])
        readable = {"command"} if self._shell else set()
        self._grant = yield from compiler.grant(self.fields.grant, readable)
        self.reads_bii, self.reads_now = compiler.has_read("bii"), compiler.has_read("now")
        self._computes_with_tool = compiler.has_read("tool")
        self._guards_read_agent = compiler.guards_read_agent
        if self._shell:  # The first script would otherwise wait while the parser loads.
            yield
            shell.parse("true")

    def assess(self, call: Call, bii: float, allowance: Allowance) -> Attempt:
        name = canonical_tool(call.tool)
        parts = self._parts(name, call, allowance)
        counting = Counting(self._runtime, self._counters_by_name, call) if self._counters else None
        try:
            judgement = self._judge(call, call.tool, parts, bii, allowance, counting)
            judgement.finish(self._default, self._grant)
            findings = judgement.findings
            # Comparisons allow for both spellings by themselves, but `tool + ":"` cannot.
            if judgement.complete and self._computes_with_tool and name != call.tool:
                judgement = self._judge(call, name, parts, bii, allowance, counting)
                findings += _matches(judgement) if judgement.complete else judgement.findings
        finally:
            self._runtime.end()
        reporter = Reporter(shown_tool(name), self._unmatched, self.fields)
        uses = counting.uses(findings) if counting else ()
        if counting:
            clauses = reporter.clauses(counting.refusals + findings)
        else:
            clauses = [reporter.verdict(findings)] if findings else []
        assessment = Assessment(
            self.digest, self.hold_timeout, not self._default, clauses, uses, self.fields.review
        )
        return assessment, judgement.complete

    def _parts(self, tool: str, call: Call, allowance: Allowance) -> list[Subject]:
        if tool in self._shell:
            return shell_parts(call, self._shell[tool], allowance)
        if tool in self._files:
            return [named_files(call, self._files[tool], allowance)]
        return [WHOLE_CALL]

    def _judge(
        self,
        call: Call,
        tool: str,
        parts: list[Subject],
        bii: float,
        allowance: Allowance,
        counting: Counting | None,
    ) -> Judgement:
        key = (tool, call.tool, call.agent_id if self._guards_read_agent else "")
        plan = self._plans.get(key) or self._plan(key)
        variables: dict[str, Any] = {
            "agent_id": call.agent_id,
            "tool": tool,
            "tool_as_sent": call.tool,
            "args": call.args,
            "context": call.context,
            "bii": float(bii),
        }
        if self.reads_now and call.now is not None:
            variables["now"] = moment(call.now)
        self._runtime.begin(variables, allowance)
        judgement = Judgement(self._runtime, variables, parts, counting)
        if counting:
            counting.count(plan.counters, variables)
            judgement.complete &= not self._runtime.exhausted
        judgement.apply(plan.steps)
        return judgement

    def _plan(self, key: tuple[str, str, str]) -> _Plan:
        self._runtime.begin({"tool": key[0], "tool_as_sent": key[1], "agent_id": key[2]}, _PLANNING)
        is_shell = canonical_tool(key[1]) in self._shell
        rules = [rule for rule in self._rules if is_shell or not rule[1].reads_command]
        plan = _Plan(list(self._possible(rules)), list(self._possible(self._counters)))
        if max(map(len, key)) <= _MAX_NAME:
            if len(self._plans) >= _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = plan
        return plan

    def _possible(self, guarded: Iterable[tuple[Program | None, Guarded]]) -> Iterator[Guarded]:
        for guard, rest in guarded:
            answer = self._runtime.run(guard) if guard else True
            if answer:
                yield rest
            elif guard and answer is None:
                yield replace(rest, programs=(guard, *rest.programs))


def _matches(judgement: Judgement) -> Iterator[Finding]:
    """The findings of a second spelling, which neither fails a rule nor spares the default."""
    for finding in judgement.findings:
        if isinstance(finding.proviso, If):
            yield finding._replace(proviso=finding.proviso._replace(number=None, on_failure=None))
        elif not finding.failure:
            yield finding


NO_POLICY = Policy(
    Document("hold", "1h", {}, [], []),
    unmatched="no policy is set, so every call is held; set one with `vigil policy push`",
)
NO_POLICY.digest = NO_DIGEST

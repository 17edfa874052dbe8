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

from vigil.gate.policy import shell
from vigil.gate.policy.cel.runtime import BRIEF, Allowance, Program, Runtime
from vigil.gate.policy.cel.syntax import Node, parse
from vigil.gate.policy.cel.translate import Translator
from vigil.gate.policy.document import JSON, Document, Rule
from vigil.gate.policy.guards import KindGuard, guard_by_kind, reads, split_by_tool
from vigil.gate.policy.judgement import WHOLE_CALL, Finding, Judgement, Step, objections
from vigil.gate.policy.model import STRICTNESS, Call, Mistake, Verdict, strictest
from vigil.gate.policy.subjects import (
    COMMAND_FIELDS,
    FILE_FIELDS,
    Subject,
    named_files,
    shell_parts,
)
from vigil.gate.policy.tool_names import canonical_tool
from vigil.times import parse_duration

_PLANNING = BRIEF._replace(seconds=0.02)
_MAX_PLANS = 4096
_MAX_NAME = 256  # The plan for a tool or an agent with a longer name is not cached.
_SHOWN_NAME = 128
_SUBJECTS = {"command", "file"}


class _Compiled(NamedTuple):
    guard: Program | None
    step: Step  # This has the rest of the rule.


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
        self._plans: dict[tuple[str, str, str], list[Step]] = {}
        self._grant: Program | None = None
        self._shell = {canonical_tool(tool): name for tool, name in fields.shell.items()}
        self._files = {canonical_tool(tool): uses for tool, uses in fields.files.items()}

    def compile(self) -> Generator[None, None, None]:
        """Compiles the rules, and yields often so that the caller can let other work run."""
        translator = Translator(self._runtime, {"command": COMMAND_FIELDS, "file": FILE_FIELDS})
        for at, rule in enumerate(self.fields.rules):
            try:
                self._rules.append((yield from self._compile_rule(rule, translator)))
            except Mistake as mistake:
                raise Mistake(str(mistake), "rules", at, *mistake.place or ["when"]) from None
        self._rules.sort(key=lambda compiled: -STRICTNESS[compiled.step.rule.then])
        readable = {"command"} if self._shell else set()
        self._grant = yield from _compile_grant(self.fields.grant, translator, readable)
        self.reads_bii = "bii" in translator.variables_read
        self._computes_with_tool = "tool" in translator.variables_read
        if self._shell:  # The first script would otherwise wait while the parser loads.
            yield
            shell.parse("true")

    def _compile_rule(self, rule: Rule, translator: Translator) -> Generator[None, None, _Compiled]:
        default = self.fields.default
        strict = STRICTNESS[rule.then] > min(STRICTNESS[default], STRICTNESS["alert"])
        translator.variables_read -= _SUBJECTS
        guard, rest = split_by_tool(parse(rule.when))
        guard_program = (yield from _compile(guard, translator, strict)) if guard else None
        programs = ((yield from _compile(rest, translator, strict)),) if rest else ()
        read = translator.variables_read & _SUBJECTS
        if "command" in read and not self._shell:
            raise Mistake("to read `command`, name the shell's tool: `shell: {Bash: command}`")
        if "file" in read and not (self._shell or self._files):
            raise Mistake("to read `file`, name the tools under `shell` or `files`")
        if "file" in read and rule.then == "pass":
            raise Mistake("a rule that reads `file` only restricts, so it cannot pass", "then")
        by_kind = guard_by_kind(rest) if rest and read else None
        kinds = KindGuard((yield from _compile(by_kind, translator, strict))) if by_kind else None
        grant = yield from _compile_grant(rule.grant, translator, read)
        self._guards_read_agent |= guard is not None and reads(guard, "agent_id")
        on_failure = strictest("deny" if rule.then in ("deny", "collapse") else "hold", default)
        step = Step(rule, programs, kinds, grant, on_failure, "command" in read, "file" in read)
        return _Compiled(guard_program, step)

    def decide(self, call: Call, bii: float, allowance: Allowance) -> tuple[Verdict, bool]:
        """The verdict, and False if the allowance ran out, which counts as a failure."""
        name = canonical_tool(call.tool)
        parts = self._parts(name, call, allowance)
        judgement = self._judge(call, call.tool, parts, bii, allowance)
        judgement.finish(self.fields.default, self._grant)
        findings = judgement.findings
        # Comparisons allow for both spellings by themselves, but `tool + ":"` and the like cannot.
        if judgement.complete and self._computes_with_tool and name != call.tool:
            judgement = self._judge(call, name, parts, bii, allowance)
            findings += [f for f in judgement.findings if not (f.failure and judgement.complete)]
        return self._verdict(name, findings), judgement.complete

    def _parts(self, tool: str, call: Call, allowance: Allowance) -> list[Subject]:
        if tool in self._shell:
            return shell_parts(call, self._shell[tool], allowance)
        if tool in self._files:
            return [named_files(call, self._files[tool], allowance)]
        return [WHOLE_CALL]

    def _judge(
        self, call: Call, tool: str, parts: list[Subject], bii: float, allowance: Allowance
    ) -> Judgement:
        key = (tool, call.tool, call.agent_id if self._guards_read_agent else "")
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plan(key)
        variables = _variables(call, tool, bii)
        self._runtime.begin(variables, allowance)
        judgement = Judgement(self._runtime, variables, parts)
        judgement.apply(plan)
        return judgement

    def _plan(self, key: tuple[str, str, str]) -> list[Step]:
        self._runtime.begin({"tool": key[0], "tool_as_sent": key[1], "agent_id": key[2]}, _PLANNING)
        plan = []
        for guard, step in self._rules:
            if step.reads_command and canonical_tool(key[1]) not in self._shell:
                continue
            answer = self._runtime.run(guard) if guard else True
            if answer:
                plan.append(step)
            elif guard and answer is None:
                plan.append(step._replace(programs=(guard, *step.programs)))
        if max(map(len, key)) <= _MAX_NAME:
            if len(self._plans) >= _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = plan
        return plan

    def _verdict(self, tool: str, findings: list[Finding]) -> Verdict:
        if len(tool) > _SHOWN_NAME:
            tool = tool[:_SHOWN_NAME] + "…"
        status, rule, failure, *_ = max(findings, key=lambda finding: STRICTNESS[finding.status])
        if failure:
            subject = f"rule {rule.id} failed" if rule else "the call cannot be judged"
            reason = f"{subject}, which counts as a {status}: {failure}."
        else:
            reason = f"rule {rule.id} matched. {rule.reason}" if rule else f"{self._unmatched}."
        reason = f"{tool}: {reason}".rstrip()
        return Verdict(status, rule.id if rule else None, reason, objections(findings))


def _compile(tree: Node, translator: Translator, strict: bool) -> Generator[None, None, Program]:
    yield
    program = translator.program(tree, strict)
    while translator.unchecked_patterns:
        yield
        translator.check_pattern(translator.unchecked_patterns.pop())
    return program


def _compile_grant(
    text: str, translator: Translator, readable: set[str]
) -> Generator[None, None, Program | None]:
    if not text:
        return None
    translator.variables_read -= _SUBJECTS
    try:
        program = yield from _compile(parse(text), translator, False)
    except Mistake as mistake:
        raise Mistake(f"grant: {mistake}", "grant") from None
    if unset := translator.variables_read & _SUBJECTS - readable:
        raise Mistake(f"grant reads `{min(unset)}`, which is not judged here", "grant")
    return program


def _variables(call: Call, tool: str, bii: float) -> dict[str, object]:
    return asdict(call) | {"tool": tool, "tool_as_sent": call.tool, "bii": float(bii)}


NO_POLICY = Policy(
    Document("hold", "1h", {}, [], []),
    unmatched="no policy is set, so every call is held; set one with `vigil policy push`",
)
NO_POLICY.digest = f"sha256:{sha256().hexdigest()}"  # No real policy can have this digest.

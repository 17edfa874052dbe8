"""Turns an expression that involves counters into a formula, which is exact where CEL would round.

Its unknowns are counters, by name, and the `Leaf`s that are worked out from the call.
"""

from decimal import Decimal, DecimalException

from msgspec import Struct

from vigil.gate.policy.cel.runtime import Path, Program, Runtime
from vigil.gate.policy.cel.syntax import Node, literal_value
from vigil.gate.policy.cel.translate import Translator, free_names, path_of, unknown
from vigil.gate.policy.model import Mistake
from vigil.gate.policy.settling.amounts import DIGITS, amount
from vigil.gate.policy.settling.formula import ARITHMETIC, COMPARISONS, Formula

_EXAMPLE = "as in `counters.spent + args.amount > 500`"
_REMEDIES = {
    "/": "a counter cannot be divided exactly; multiply the other side, as in `counters.a > 2 * b`",
    "[": f"read a counter by its name alone, {_EXAMPLE}",
    "in": "a counter cannot be used with `in`; write `counters.a == 1 || counters.a == 2`",
    "has": "a counter always has a value, which starts at 0; write `counters.a > 0`",
    **dict.fromkeys(
        ("all", "exists", "exists_one", "filter", "map"),
        "a counter cannot be read inside a loop; compare it outside, as in "
        "`counters.a > 0 && args.to.exists(x, ...)`",
    ),
}


class Leaf(Struct, frozen=True):
    """A condition or a number that reads no counter."""

    source: Program | Path
    is_number: bool

    def value(self, runtime: Runtime) -> Formula:
        if not isinstance(self.source, Program):
            return amount(runtime.field(self.source))
        return amount(runtime.value(self.source)) if self.is_number else runtime.run(self.source)


def reads_counters(tree: Node) -> bool:
    return "counters" in free_names(tree)


class FormulaWriter:
    def __init__(self, translator: Translator, counters: list[str]) -> None:
        self._translator, self._counters = translator, counters

    def condition(self, node: Node, strict: bool | None) -> Formula:
        """`strict` says whether true here restricts the call or allows it; None if unknown."""
        if not reads_counters(node):
            return Leaf(self._translator.program(node, strict), False)
        if node.kind == "chain":
            return (node.text, *(self.condition(part, strict) for part in node.parts))
        if (node.kind, node.text) == ("unary", "!"):
            return ("!", self.condition(node.parts[0], None if strict is None else not strict))
        if node.kind == "choice":
            return ("?", *(self.condition(part, None) for part in node.parts))
        if node.kind == "binary" and node.text in COMPARISONS:
            return (node.text, *map(self.number, node.parts))
        self.number(node)  # This may find a more telling mistake.
        raise Mistake(f"a counter is a number, so compare it, {_EXAMPLE}")

    def number(self, node: Node) -> Formula:
        if node.kind == "literal":
            return _literal(node)
        if node.kind == "binary" and node.text in ARITHMETIC:
            return (node.text, *map(self.number, node.parts))
        if (node.kind, node.text) == ("unary", "-"):
            return ("-", Decimal(0), self.number(node.parts[0]))
        if node.kind == "choice":
            return ("?", self.condition(node.parts[0], None), *map(self.number, node.parts[1:]))
        path = path_of(node, {})
        if not reads_counters(node):
            program = self._translator.program(node, None)  # This also checks a path's names.
            return Leaf(path or program, True)
        if path:
            return self._counter(path)
        if (node.kind, node.text, len(node.parts)) == ("call", "double", 1):
            return self.number(node.parts[0])
        usual = f"a counter can only be added, subtracted, multiplied and compared, {_EXAMPLE}"
        raise Mistake(usual if node.kind == "field" else _REMEDIES.get(node.text, usual))

    def _counter(self, path: Path) -> str:
        if len(path) != 2:
            raise Mistake(_REMEDIES["["])
        if path[1] not in self._counters:
            raise Mistake(unknown("counter", path[1], self._counters))
        return path[1]


def _literal(node: Node) -> Decimal:
    try:
        number = amount(Decimal(node.text))
    except DecimalException:
        number = amount(literal_value(node))
    if number is None:
        raise Mistake(
            f"{node.text[:60]} is not a number with at most {DIGITS} digits on each side of its "
            "point, which is what counters work with"
        )
    return number

"""A small expression over counters, in exact decimals and with CEL's rules for failures.

A formula is a constant (a boolean, a decimal, or None for a failure), a tuple of an operator and
its operands, or an unknown. Any other value is an unknown, such as a counter's name.
"""

import operator
from collections.abc import Callable
from decimal import Decimal, DecimalException
from typing import Any

from vigil.gate.policy.settling.amounts import EXACT

Formula = Any

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC = {"+": EXACT.add, "-": EXACT.subtract, "*": EXACT.multiply}

_OPERATORS: dict[str, Callable[..., Any]] = {**COMPARISONS, **ARITHMETIC, "!": operator.not_}
_CONSTANTS = {bool, Decimal, type(None)}


def is_constant(formula: Formula) -> bool:
    return type(formula) in _CONSTANTS


def simplify(formula: Formula, resolve: Callable[[Any], Formula]) -> Formula:
    """Replaces each unknown with what `resolve` gives, and works out all that can be."""
    if type(formula) is not tuple:
        return formula if type(formula) in _CONSTANTS else resolve(formula)
    sign, *operands = formula
    if sign in ("&&", "||"):
        return _chain(sign, operands, resolve)
    if sign == "?":
        condition = simplify(operands[0], resolve)
        if is_constant(condition):
            return None if condition is None else simplify(operands[1 if condition else 2], resolve)
        return (sign, condition, *(simplify(branch, resolve) for branch in operands[1:]))
    known = True
    for at, operand in enumerate(operands):
        value = operands[at] = simplify(operand, resolve)
        if value is None:
            return None
        known &= type(value) in _CONSTANTS
    try:
        return _OPERATORS[sign](*operands) if known else (sign, *operands)
    except DecimalException:
        return None


def _chain(sign: str, operands: list[Formula], resolve: Callable[[Any], Formula]) -> Formula:
    """One false operand decides `&&`, and one true operand `||`, even if another fails."""
    decisive, left = sign == "||", []
    for operand in operands:
        value = simplify(operand, resolve)
        if value is decisive:
            return decisive
        if type(value) is not bool:
            left.append(value)
    if not left:
        return not decisive
    if len(left) == 1 or all(value is None for value in left):
        return left[0]
    return (sign, *left)


def without_shortcuts(
    formula: Formula, resolve: Callable[[Any], Formula], wanted: bool = True
) -> Formula:
    """Like `simplify`, but of the ways to be `wanted`, it keeps only those that have an unknown."""
    if type(formula) is not tuple or formula[0] not in ("!", "&&", "||"):
        return simplify(formula, resolve)
    sign, *operands = formula
    operands = [without_shortcuts(one, resolve, wanted != (sign == "!")) for one in operands]
    if sign == ("||" if wanted else "&&"):
        operands = [one for one in operands if not is_constant(one)] or operands
    return simplify((sign, *operands), lambda unknown: unknown)


def size_of(formula: Formula) -> int:
    return 1 + sum(map(size_of, formula[1:])) if type(formula) is tuple else 1

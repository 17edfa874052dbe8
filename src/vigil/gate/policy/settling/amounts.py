"""Exact decimals, of a size that keeps arithmetic on them cheap."""

from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation

DIGITS = 30  # An amount has at most this many digits on each side of its point.
ZERO = Decimal(0)
# This has room for a product of three amounts, and raises rather than round.
EXACT = Context(prec=8 * DIGITS, traps=[Inexact, InvalidOperation])

_TOO_LARGE = 10**DIGITS
_SMALLEST = Decimal(1).scaleb(-DIGITS)


def amount(value: object) -> Decimal | None:
    """None unless the value is a number within the bounds. A double stands for how it prints."""
    if type(value) is int:
        return Decimal(value) if -_TOO_LARGE < value < _TOO_LARGE else None
    if type(value) is float:
        value = Decimal(repr(value))
    if type(value) is not Decimal or not value.is_finite():
        return None
    if value and value.adjusted() >= DIGITS:
        return None
    try:
        return shortest(EXACT.quantize(value, _SMALLEST))
    except DecimalException:
        return None


def shortest(number: Decimal) -> Decimal:
    """The same number without zeros after its point, so that 5.0 is shown as 5."""
    whole = int(number)
    return Decimal(whole) if whole == number else EXACT.normalize(number)

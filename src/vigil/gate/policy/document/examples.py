"""Checks a policy's examples, and spells each one out as calls at their times."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import asdict

from vigil.gate.policy.cel.conversions import instant
from vigil.gate.policy.cel.translate import unknown
from vigil.gate.policy.document.fields import duration, given_fields, one_of
from vigil.gate.policy.document.shapes import DEFAULTS, Document, Example
from vigil.gate.policy.model import Call, Mistake
from vigil.gate.policy.settling.amounts import amount
from vigil.times import parse_duration

MAX_EXAMPLES = 1000
# A fixed time, so that an example which passes today also passes tonight. It is a Monday.
USUAL_TIME = "2029-01-01T12:00:00Z"
_LAST_TIME = "9999-12-31T23:59:59.999Z"


def check_example(entry: object, document: Document, *place: str | int) -> Example:
    fields = _checked_fields(entry, *place)
    example = _convert(fields, *place)
    if example.after:
        raise Mistake("after belongs on one of an example's calls", *place, "after")
    for name, value in example.counters.items():
        if name not in document.counters:
            raise Mistake(unknown("counter", name, document.counters), *place, "counters", name)
        if amount(value) is None or value < 0:
            raise Mistake("a counter is a number from 0 up", *place, "counters", name)
    if len(example.calls) > MAX_EXAMPLES:
        raise Mistake(f"an example can have at most {MAX_EXAMPLES:,} calls", *place, "calls")
    if not example.calls:
        _require_call(fields, *place)
    for at, call in enumerate(example.calls):
        where = (*place, "calls", at)
        own = example.calls[at] = _checked_fields(call, *where)
        if misplaced := own.keys() & {"calls", "counters"}:
            raise Mistake(f"{min(misplaced)} belongs beside the example's calls", *where)
        if "now" in own and "after" in own:
            raise Mistake("give now or after, but not both", *where)
        _convert(own, *where)
        _require_call(fields | own, *where)
    times = [call.now or 0 for _, call in calls_of(example)]
    if times != sorted(times):
        raise Mistake("its calls must be in order of time", *place, "calls")
    if times[-1] > instant(_LAST_TIME):
        raise Mistake("its calls run past the year 9999", *place, "calls")
    return example


def start_of(example: Example) -> int:
    first = example.calls[0] if example.calls else {}
    return instant(example.now or first.get("now", USUAL_TIME))


def calls_of(example: Example) -> Iterator[tuple[Example, Call]]:
    """Each call, after the example that says what to expect of it."""
    now, shared = start_of(example), asdict(example)
    for own in example.calls or [{}]:
        step = Example(**shared | own)
        if step.after:
            now += parse_duration(step.after, "after")
        elif "now" in own:
            now = instant(own["now"])
        args, context = example.args | step.args, example.context | step.context
        yield step, Call(step.agent_id, step.tool or "", args, context, now, step.owner)


def _checked_fields(entry: object, *place: str | int) -> dict[str, Any]:
    fields = given_fields(entry, Example, *place)
    if "expect" in fields:
        one_of(DEFAULTS, fields["expect"], *place, "expect")
    bii = fields.get("bii", 1)
    if type(bii) not in (int, Decimal) or not 0 <= bii <= 1:
        raise Mistake("bii must be a number from 0 to 1", *place, "bii")
    if "after" in fields:
        fields["after"] = duration(fields["after"], *place, "after")
    try:
        instant(str(fields.get("now", USUAL_TIME)))
    except ValueError:
        raise Mistake(f"now must be a time such as {USUAL_TIME}", *place, "now") from None
    return fields


def _convert(fields: dict[str, Any], *place: str | int) -> Example:
    try:
        return msgspec.convert(fields, Example)
    except msgspec.ValidationError as error:
        raise Mistake(str(error).replace("`$.", "`"), *place) from None


def _require_call(fields: dict[str, Any], *place: str | int) -> None:
    for name in ("tool", "expect"):
        if name not in fields:
            raise Mistake(f"{name} is missing", *place)

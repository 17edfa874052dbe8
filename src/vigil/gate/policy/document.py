"""Checks a policy's fields, and puts them in the one form that its digest is taken from."""

import re
from collections.abc import Generator
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from vigil.errors import Invalid
from vigil.gate.policy.cel.syntax import tidy
from vigil.gate.policy.cel.translate import unknown
from vigil.gate.policy.cel.values import Unjudgeable, exact_number
from vigil.gate.policy.model import STRICTNESS, Mistake, Status
from vigil.gate.policy.subjects import FILE_USES
from vigil.times import format_duration, parse_duration

MAX_RULES = 1000
MAX_LISTED = 100_000
MAX_EXAMPLES = 1000
MAX_EXPRESSION = 4096
MAX_REASON = 300

_ID = re.compile(r"\w[\w .:/-]{0,63}")
JSON = msgspec.json.Encoder(decimal_format="number", order="deterministic")


class Rule(Struct, omit_defaults=True):
    id: str
    when: str
    then: Status
    reason: str = ""
    grant: str = ""


class Example(Struct, omit_defaults=True):
    tool: str
    expect: Status
    args: dict[str, Any] = {}
    context: dict[str, Any] = {}
    agent_id: str = "example"
    bii: Any = 1
    rule: str | None = None


class Document(Struct, omit_defaults=True):
    default: Status
    hold_timeout: str
    lists: dict[str, list[Any]]
    rules: list[Rule]
    examples: list[Example]
    shell: dict[str, str] = {}  # Each tool has the argument that holds its shell text.
    files: dict[str, dict[str, str]] = {}  # Each tool has what it does with each argument.
    grant: str = ""


def check_document(data: object) -> Generator[None, None, Document]:
    """Returns the document, and pauses between its parts."""
    if not isinstance(data, dict):
        found = "is empty" if data is None else "is not a mapping"
        raise Mistake(f"the policy {found}; the shortest one is `default: hold`")
    fields = _fields(data, Document)
    try:
        timeout = parse_duration(str(fields.get("hold_timeout", "1h")), "hold_timeout")
    except Invalid as error:
        raise Mistake(str(error), "hold_timeout") from None
    default = _status(fields.get("default", "hold"), "default")
    document = Document(default, format_duration(timeout), {}, [], [])
    document.shell, document.files = _shell(fields), _files(fields)
    document.grant = _grant(fields)
    lists = fields.get("lists", {})
    if not isinstance(lists, dict):
        raise Mistake("lists must map names to lists, as in `lists: {payees: [a, b]}`", "lists")
    listed = len(lists) + sum(len(items) for items in lists.values() if isinstance(items, list))
    if listed > MAX_LISTED:
        raise Mistake(f"lists can hold at most {MAX_LISTED:,} items in all", "lists")
    for name in sorted(lists):
        items = [] if lists[name] is None else lists[name]
        if not isinstance(items, list):
            raise Mistake(f"the list {name[:64]!r} must be written as [a, b]", "lists", name)
        for at, item in enumerate(items):
            _check_item(item, "lists", name, at)
            yield
        document.lists[name] = items
        yield
    ids = set()
    for at, entry in enumerate(_entries(fields, "rules", MAX_RULES)):
        rule = _rule(entry, "rules", at)
        if rule.id in ids:
            raise Mistake("an earlier rule has the same id", "rules", at, "id")
        ids.add(rule.id)
        document.rules.append(rule)
        yield
    for at, entry in enumerate(_entries(fields, "examples", MAX_EXAMPLES)):
        document.examples.append(_example(entry, "examples", at))
        yield
    return document


def _fields(data: object, shape: type[Struct], *place: str | int) -> dict[str, Any]:
    names = shape.__struct_fields__
    if not isinstance(data, dict):
        raise Mistake(f"expected a mapping with the fields {', '.join(names)}", *place)
    for name in data:
        if name not in names:
            raise Mistake(unknown("field", name, names), *place, name)
    given = {name: value for name, value in data.items() if value is not None}
    required = names[: len(names) - len(shape.__struct_defaults__)] if place else ()
    for name in required:
        if name not in given:
            raise Mistake(f"{name} is missing", *place)
    return given


def _entries(fields: dict[str, Any], name: str, most: int) -> list[Any]:
    entries = fields.get(name, [])
    if not isinstance(entries, list) or len(entries) > most:
        raise Mistake(f"{name} must be a list of at most {most:,}, each starting with `- `", name)
    return entries


def _status(value: Any, *place: str | int) -> Status:
    for status in STRICTNESS:
        if value == status:
            return status
    raise Mistake(f"{place[-1]} must be one of {', '.join(STRICTNESS)}", *place)


def _check_item(item: object, *place: str | int) -> None:
    if isinstance(item, list | dict) or item is None:
        raise Mistake("a list holds text, numbers or booleans; put this item in quotes", *place)
    if isinstance(item, int | Decimal):
        try:
            exact_number(item)
        except Unjudgeable:
            raise Mistake("rules cannot hold this number exactly; quote it", *place) from None


def _rule(entry: object, *place: str | int) -> Rule:
    fields = _fields(entry, Rule, *place)
    name, when, reason = fields["id"], fields["when"], fields.get("reason", "")
    if type(name) not in (str, int) or not _ID.fullmatch(str(name)):
        raise Mistake("id must be 1 to 64 letters, digits, spaces or _ . : / -", *place, "id")
    when = _expression(when, *place, "when")
    if not isinstance(reason, str) or len(reason := " ".join(reason.split())) > MAX_REASON:
        raise Mistake(f"reason must be text of at most {MAX_REASON} characters", *place, "reason")
    then = _status(fields["then"], *place, "then")
    return Rule(str(name), when, then, reason, _grant(fields, *place))


def _expression(value: object, *place: str | int) -> str:
    name = place[-1]
    if isinstance(value, list | dict):
        raise Mistake(f"{name} must be text; put the expression in quotes", *place)
    text = value if isinstance(value, str) else JSON.encode(value).decode()
    if len(text) > 4 * MAX_EXPRESSION or len(text := tidy(text)) > MAX_EXPRESSION:
        message = f"{name} is longer than {MAX_EXPRESSION:,} characters; move its values into lists"
        raise Mistake(message, *place)
    return text


def _grant(fields: dict[str, Any], *place: str | int) -> str:
    return _expression(fields.get("grant", ""), *place, "grant")


def _by_tool(fields: dict[str, Any], name: str, shape: Any, example: str) -> Any:
    try:
        return msgspec.convert(fields.get(name, {}), shape)
    except msgspec.ValidationError:
        raise Mistake(f"{name} must be written as in `{name}: {example}`", name) from None


def _shell(fields: dict[str, Any]) -> dict[str, str]:
    shell: dict[str, str] = _by_tool(fields, "shell", dict[str, str], "{Bash: command}")
    return shell


def _files(fields: dict[str, Any]) -> dict[str, dict[str, str]]:
    shape = dict[str, dict[str, str]]
    files: dict[str, dict[str, str]] = _by_tool(fields, "files", shape, "{Read: {path: read}}")
    for tool, uses in files.items():
        if tool in fields.get("shell", {}):
            raise Mistake("a tool cannot be under both shell and files", "files", tool)
        for argument, use in uses.items():
            if use not in FILE_USES:
                raise Mistake(unknown("use", use, FILE_USES), "files", tool, argument)
    return files


def _example(entry: object, *place: str | int) -> Example:
    fields = _fields(entry, Example, *place)
    _status(fields["expect"], *place, "expect")
    bii = fields.get("bii", 1)
    if type(bii) not in (int, Decimal) or not 0 <= bii <= 1:
        raise Mistake("bii must be a number from 0 to 1", *place, "bii")
    try:
        return msgspec.convert(fields, Example)
    except msgspec.ValidationError as error:
        raise Mistake(str(error).replace("`$.", "`"), *place) from None

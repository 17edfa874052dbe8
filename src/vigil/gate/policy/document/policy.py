"""Checks a whole policy, and its lists, counters and rules."""

import re
from collections.abc import Generator
from decimal import Decimal
from typing import Any, get_args

import msgspec

from vigil.gate.policy.cel.translate import unknown
from vigil.gate.policy.cel.values import Unjudgeable, exact_number
from vigil.gate.policy.document.examples import MAX_EXAMPLES, check_example
from vigil.gate.policy.document.fields import duration, entries, expression, given_fields, one_of
from vigil.gate.policy.document.review import check_review
from vigil.gate.policy.document.shapes import DEFAULTS, Counter, Document, Rule
from vigil.gate.policy.model import STRICTNESS, Mistake, Mode
from vigil.gate.policy.subjects import FILE_USES

MAX_GLOBS = 100
MAX_COUNTERS = 100
MAX_RULES = 1000
MAX_LISTED = 100_000
MAX_REASON = 300

_ID = re.compile(r"\w[\w .:/-]{0,63}")
_COUNTER_NAME = re.compile(r"(?!(?:in|true|false|null)$)[A-Za-z_][A-Za-z0-9_]{0,63}")
_GLOB = re.compile(r"[^?\[]{1,256}")


def check_document(data: object) -> Generator[None, None, Document]:
    """Returns the document, and pauses between its parts."""
    if not isinstance(data, dict):
        found = "is empty" if data is None else "is not a mapping"
        raise Mistake(f"the policy {found}; the shortest one is `default: hold`")
    fields = given_fields(data, Document)
    timeout = duration(fields.get("hold_timeout", "1h"), "hold_timeout")
    default = one_of(DEFAULTS, fields.get("default", "hold"), "default")
    document = Document(default, timeout, {}, [], [])
    document.mode = one_of(get_args(Mode), fields.get("mode", "enforce"), "mode")
    document.agents, document.counters = _agents(fields), _counters(fields)
    document.shell, document.files = _shell(fields), _files(fields)
    document.grant, document.review = _grant(fields), check_review(data)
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
    for at, entry in enumerate(entries(fields, "rules", MAX_RULES)):
        rule = _rule(entry, "rules", at)
        if rule.id in ids:
            raise Mistake("an earlier rule has the same id", "rules", at, "id")
        ids.add(rule.id)
        document.rules.append(rule)
        yield
    for at, entry in enumerate(entries(fields, "examples", MAX_EXAMPLES)):
        document.examples.append(check_example(entry, document, "examples", at))
        yield
    return document


def _agents(fields: dict[str, Any]) -> list[str]:
    if "agents" not in fields:
        return []
    globs = fields["agents"]
    if not isinstance(globs, list) or not 0 < len(globs) <= MAX_GLOBS:
        raise Mistake(
            f'agents must be a list of 1 to {MAX_GLOBS} ids, as in `agents: ["support-*"]`; '
            "leave it out to cover all",
            "agents",
        )
    for at, glob in enumerate(globs):
        if not (isinstance(glob, str) and _GLOB.fullmatch(glob)):
            message = "an agent is text of 1 to 256 characters, and its only wildcard is *"
            raise Mistake(message, "agents", at)
        if not glob.isprintable() or glob != glob.strip():
            raise Mistake(f"the agent {glob[:64]!r} has an invisible character", "agents", at)
    return sorted(set(globs))


def _counters(fields: dict[str, Any]) -> dict[str, Counter]:
    counters = fields.get("counters", {})
    if not isinstance(counters, dict) or len(counters) > MAX_COUNTERS:
        raise Mistake(
            f"counters must map at most {MAX_COUNTERS} names to what they count, as in "
            "`counters: {calls: {per: agent, over: 1h}}`",
            "counters",
        )
    return {name: _counter(name, counters[name]) for name in sorted(counters)}


def _counter(name: str, entry: object) -> Counter:
    place = ("counters", name)
    if not _COUNTER_NAME.fullmatch(name):
        raise Mistake("its name must be one word of letters, digits and _, as in paid_out", *place)
    given = {}
    for field, value in given_fields(entry, Counter, *place).items():
        given[field] = (duration if field == "over" else expression)(value, *place, field)
    return Counter(**given)


def _check_item(item: object, *place: str | int) -> None:
    if isinstance(item, list | dict) or item is None:
        raise Mistake("a list holds text, numbers or booleans; put this item in quotes", *place)
    if isinstance(item, int | Decimal):
        try:
            exact_number(item)
        except Unjudgeable:
            raise Mistake("rules cannot hold this number exactly; quote it", *place) from None


def _rule(entry: object, *place: str | int) -> Rule:
    fields = given_fields(entry, Rule, *place)
    name, when, reason = fields["id"], fields["when"], fields.get("reason", "")
    if type(name) not in (str, int) or not _ID.fullmatch(str(name)):
        raise Mistake("id must be 1 to 64 letters, digits, spaces or _ . : / -", *place, "id")
    when = expression(when, *place, "when")
    if not isinstance(reason, str) or len(reason := " ".join(reason.split())) > MAX_REASON:
        raise Mistake(f"reason must be text of at most {MAX_REASON} characters", *place, "reason")
    then = one_of(list(STRICTNESS), fields["then"], *place, "then")
    review = check_review(entry, *place)
    if review and then != "hold":
        raise Mistake(
            f"review belongs on a rule with `then: hold`; no reviewer sees a call that gets {then}",
            *(*place, "review"),
        )
    return Rule(str(name), when, then, reason, _grant(fields, *place), review)


def _grant(fields: dict[str, Any], *place: str | int) -> str:
    return expression(fields.get("grant", ""), *place, "grant")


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

"""Checks a rule's names, and rewrites it as CEL that reaches its data through the runtime."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from math import inf

from vigil.gate.policy.cel.calendar import GETTERS, time_zone
from vigil.gate.policy.cel.functions import FUNCTIONS, TEXT_TESTS
from vigil.gate.policy.cel.patterns import Pattern
from vigil.gate.policy.cel.runtime import Path, Program, Runtime
from vigil.gate.policy.cel.syntax import Node, literal_value
from vigil.gate.policy.cel.values import Listed, Unjudgeable
from vigil.gate.policy.model import Mistake

MAX_PATTERNS = 500
_NOTHING = r"[^\s\S]"  # This pattern matches no text.

VARIABLES = (
    "agent_id", "tool", "args", "context", "bii", "now", "lists", "counters", "command", "file",
)  # fmt: skip
_TYPES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")
_MACROS = {"all": (3,), "exists": (3,), "exists_one": (3,), "filter": (3,), "map": (3, 4)}
_CONVERSIONS = ("bytes", "dyn", "int", "string", "type", "uint")
_TIMES = ("duration", "timestamp", "now")
# These tables give each name's numbers of arguments, with a method's receiver counted.
_PATTERN_USERS = {"matches": (2,), "find": (2,)}
_CALLBACKS = _PATTERN_USERS | {name: counts for name, (_, counts) in FUNCTIONS.items()}
_CALLS = _CALLBACKS | dict.fromkeys((*_CONVERSIONS, "has"), (1,))
_METHODS = _CALLBACKS | _MACROS | dict.fromkeys(("contains", "endsWith", "startsWith"), (2,))

Scope = Mapping[str, Node]  # A scope maps each loop variable to what it ranges over.


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    known = sorted(known)
    if close := get_close_matches(name[:64], known, n=1):
        return f"unknown {what} {name[:64]!r}; did you mean {close[0]!r}?"
    return f"unknown {what} {name[:64]!r}; there are: {', '.join(known[:30]) or 'none'}"


def path_of(node: Node, scope: Scope) -> Path | None:
    """("args", "to") for `args.to` or `args["to"]`; None for what is not such a plain reference."""
    if node.kind == "name":
        return (node.text,) if node.text in VARIABLES and node.text not in scope else None
    if node.kind in ("field", "index"):
        key = node.text if node.kind == "field" else literal_value(node.parts[1])
        if isinstance(key, str) and (parent := path_of(node.parts[0], scope)):
            return (*parent, key)
    return None


def free_names(node: Node) -> set[str]:
    """The names that the expression reads, other than those of its loops' own variables."""
    if node.kind == "name":
        return {node.text}
    if node.kind == "method" and node.text in _MACROS and len(node.parts) > 2:
        source, variable, *bodies = node.parts
        return free_names(source) | (set().union(*map(free_names, bodies)) - {variable.text})
    return set().union(*map(free_names, node.parts))


class Translator:
    def __init__(self, runtime: Runtime, fields: Mapping[str, Iterable[str]]) -> None:
        """`fields` has the fields of each variable whose shape is fixed."""
        self.runtime = runtime
        self._fields = fields
        self.variables_read: set[str] = set()
        self.unchecked_patterns: list[str] = []
        self._paths: dict[Path, int] = {}
        self._named_sets: dict[tuple[str, bool], int] = {}
        self._pattern_lists: set[str] = set()
        self._may_grow = False

    def program(self, tree: Node, strict: bool | None) -> Program:
        """`strict` says that a match restricts the call, rather than allowing it."""
        from vigil.gate.policy.cel.library import cel

        self._may_grow = False
        source = self._write(tree, {}, strict)
        try:
            code = cel.compile(source)
        except ValueError:
            raise Mistake("this is not valid CEL") from None
        return Program(code, inf if self._may_grow else sum(1 for _ in tree.walk()))

    def check_pattern(self, text: str) -> None:
        if text in self.runtime.patterns:
            return
        if len(self.runtime.patterns) == MAX_PATTERNS:
            raise Mistake(f"a policy can have at most {MAX_PATTERNS} regular expressions")
        try:
            self.runtime.patterns[text] = Pattern(text)
        except ValueError as error:
            cause = str(error)[:100]
            raise Mistake(f"bad regular expression {text[:60]!r} (RE2 syntax): {cause!r}") from None

    def _write(self, node: Node, scope: Scope, strict: bool | None = None) -> str:
        """`strict` says whether true here restricts the call or allows it; None if unknown."""
        if path := path_of(node, scope):
            return f"_read({self._path_number(path)})"
        if node.kind in ("call", "method"):
            return self._call(node, scope, strict)
        if node.kind == "binary" and node.text == "in":
            return self._membership(node.parts[0], node.parts[1], scope)
        if node.text in ("==", "!=") and not _always_comparable(*node.parts):
            return f"({'!' * (node.text == '!=')}{self._equality(*node.parts, scope=scope)})"
        if node.kind == "unary" and strict is not None:
            strict = not strict
        elif node.kind != "chain":
            strict = None
        parts = [self._write(part, scope, strict) for part in node.parts]
        match node.kind:
            case "literal":
                literal_value(node)
                return f"({node.text})"
            case "name" if node.text in scope:
                return f"v_{node.text}"
            case "name" if node.text in _TYPES:
                return node.text
            case "name":
                raise Mistake(unknown("variable", node.text, (*VARIABLES, *scope)))
            case "list":
                return f"[{', '.join(parts)}]"
            case "map":
                pairs = zip(parts[::2], parts[1::2], strict=True)
                written = "{" + ", ".join(f"{key}: {value}" for key, value in pairs) + "}"
                keys = {literal_value(key) for key in node.parts[::2]} - {None}
                if len(keys) == len(parts) // 2:
                    return written
                return _provided(f"_size(it) == {len(parts) // 2}", written)  # No key may repeat.
            case "field":
                return f"{parts[0]}.{node.text}"
            case "index":
                return f"{parts[0]}[{parts[1]}]"
            case "unary" if node.text == "-":
                return f"(-{_provided('_negatable(it)', parts[0])})"
            case "unary":
                return f"({node.text}{parts[0]})"
            case "choice":
                return f"({parts[0]} ? {parts[1]} : {parts[2]})"
        written = "(" + f" {node.text} ".join(parts) + ")"
        if node.text in ("+", "-") and any(part.text in _TIMES for part in node.walk()):
            return f"_in_range{written}"
        return written

    def _equality(self, left: Node, right: Node, *, scope: Scope) -> str:
        if _is_tool(right, scope) or left.kind == "literal":
            left, right = right, left
        if _is_tool(left, scope) or _from_policy(left, scope) or _from_policy(right, scope):
            return self._membership(left, Node("list", "[", (right,)), scope)
        return f"_equal({self._write(left, scope)}, {self._write(right, scope)})"

    def _as_sent(self, node: Node, scope: Scope) -> str:
        """Writes an operand of a comparison that allows for both spellings of the tool's name."""
        if not _is_tool(node, scope):
            return self._write(node, scope)
        name = f"_read({self._path_number(('tool_as_sent',))})"
        return name if node.kind == "name" else f"_lower({name})"

    def _path_number(self, path: Path) -> int:
        variable, *fields = path
        if variable == "counters":
            raise Mistake("only a rule's `when` can read a counter")
        if variable == "lists" and fields and fields[0] not in self.runtime.lists:
            raise Mistake(unknown("list", fields[0], self.runtime.lists))
        if variable in self._fields and fields and fields[0] not in self._fields[variable]:
            raise Mistake(unknown(f"field of {variable}", fields[0], self._fields[variable]))
        depth = variable == "lists" or variable in self._fields
        if variable not in ("args", "context") and len(fields) > depth:
            raise Mistake(f"{'.'.join(path[:-1])[:80]} has no fields, so no {path[-1][:64]!r}")
        self.variables_read.add(variable)
        if path not in self._paths:
            self._paths[path] = len(self.runtime.paths)
            self.runtime.paths.append(path)
        return self._paths[path]

    def _membership(self, value: Node, container: Node, scope: Scope) -> str:
        of_tool = _is_tool(value, scope)
        written = self._as_sent(value, scope)
        path = path_of(container, scope)
        sets = self.runtime.sets
        if path and len(path) == 1:
            return f"_has({self._path_number(path)}, {written})"
        if path and path[0] == "lists":
            self._path_number(path)
            if (path[1], of_tool) not in self._named_sets:
                self._named_sets[path[1], of_tool] = len(sets)
                sets.append(Listed(self.runtime.lists[path[1]], of_tool))
            return f"_listed({written}, {self._named_sets[path[1], of_tool]})"
        if container.kind == "list" and all(part.kind == "literal" for part in container.parts):
            sets.append(Listed([literal_value(part) for part in container.parts], of_tool))
            return f"_listed({written}, {len(sets) - 1})"
        items = self._write(container, scope)
        if of_tool or _from_policy(value, scope) or _from_policy(container, scope):
            return f"_among({written}, {items}, {str(of_tool).lower()})"
        return f"_in({written}, {items})"

    def _call(self, node: Node, scope: Scope, strict: bool | None) -> str:
        name = node.text
        _check_signature(node)
        if name in _MACROS:
            return self._loop(node, scope, strict if name in ("all", "exists") else None)
        if name == "has":
            return self._presence(node.parts[0], scope)
        if name in GETTERS and node.parts[-1].kind == "literal" and len(node.parts) == 2:
            _check_zone(node.parts[1])
        if name in _PATTERN_USERS:
            node = node._replace(parts=(node.parts[0], self._one_pattern(node.parts[1], scope)))
            self._note_patterns(node.parts[1], scope)
        is_text_test = name in TEXT_TESTS or name == "matches"
        if is_text_test and _is_tool(node.parts[0], scope):
            tool, part = self._as_sent(node.parts[0], scope), self._write(node.parts[1], scope)
            return f'_tool_test("{name}", {tool}, {part}, {str(bool(strict)).lower()})'
        parts = [self._write(part, scope) for part in node.parts]
        if is_text_test and any(_from_policy(part, scope) for part in node.parts):
            return f'_text_test("{name}", {parts[0]}, {parts[1]})'
        if name == "string":
            return f"string(_printable({parts[0]}))"
        if name in _CALLBACKS:
            return f"_{name}({', '.join(parts)})"
        if node.kind == "call":
            return f"{name}({', '.join(parts)})"
        return f"{parts[0]}.{name}({', '.join(parts[1:])})"

    def _presence(self, field: Node, scope: Scope) -> str:
        if field.kind != "field":
            raise Mistake('has() takes a field, as in has(args.path); or write "path" in args')
        if path := path_of(field.parts[0], scope):
            return f'_has({self._path_number(path)}, "{field.text}")'
        return f"has({self._write(field, scope)})"

    def _loop(self, node: Node, scope: Scope, strict: bool | None) -> str:
        source, variable, *bodies = node.parts
        if variable.kind != "name":
            raise Mistake(f"{node.text}() starts with a name, as in {node.text}(x, x > 0)")
        if path := path_of(source, scope):
            items = f"_items_at({self._path_number(path)})"
        else:
            items = f"_items({self._write(source, scope)})"
        # map() multiplies what it reads by the number of turns before the runtime sees the result.
        self._may_grow |= node.text == "map" and any(
            part.kind in ("list", "map") or part.text == "+" for part in bodies[-1].walk()
        )
        inner = {**scope, variable.text: source}
        steps = ", ".join(
            f"_tick() ? {self._write(body, inner, strict)} : false" for body in bodies
        )
        return f"{items}.{node.text}(v_{variable.text}, {steps})"

    def _one_pattern(self, pattern: Node, scope: Scope) -> Node:
        """A list of patterns, or literals joined by `+`, as one literal that is compiled once."""
        path = path_of(pattern, scope)
        if path and len(path) == 2 and path[0] == "lists":
            self._path_number(path)
            items = self.runtime.lists[path[1]]
            if not all(isinstance(item, str) for item in items):
                return pattern
            text = "|".join(f"(?:{item})" for item in items) or _NOTHING
        elif pattern.kind == "binary" and pattern.text == "+":
            sides = [literal_value(self._one_pattern(side, scope)) for side in pattern.parts]
            if not all(isinstance(side, str) for side in sides):
                return pattern
            text = "".join(sides)
        else:
            return pattern
        return Node("literal", json.dumps(text, ensure_ascii=False))

    def _note_patterns(self, pattern: Node, scope: Scope) -> None:
        """Finds the patterns that can be known now: a literal, or the list that it comes from."""
        source = scope.get(pattern.text) if pattern.kind == "name" else None
        path = source and path_of(source, {})
        if path and len(path) == 2 and path[0] == "lists" and path[1] not in self._pattern_lists:
            self._pattern_lists.add(path[1])
            found = self.runtime.lists.get(path[1], [])
        else:
            nodes = source.parts if source and source.kind == "list" else (pattern,)
            found = [literal_value(node) for node in nodes]
        self.unchecked_patterns += [text for text in found if isinstance(text, str)]


def _check_signature(node: Node) -> None:
    name = node.text
    known, other = (_METHODS, _CALLS) if node.kind == "method" else (_CALLS, _METHODS)
    if name in other and name not in known:
        form = f"{name}(x)" if node.kind == "method" else f"x.{name}(...)"
        raise Mistake(f"{name} is written {form}")
    if name not in known:
        raise Mistake(unknown("function", name, known | other))
    if len(node.parts) not in known[name]:
        counts = " or ".join(str(count - (node.kind == "method")) for count in known[name])
        raise Mistake(f"wrong number of arguments: {name}() takes {counts}")


def _check_zone(literal: Node) -> None:
    try:
        time_zone(literal_value(literal))
    except Unjudgeable:
        raise Mistake(
            f'unknown time zone {literal.text[:64]}; write it like "Europe/Paris" or "+05:30"'
        ) from None


def _is_tool(node: Node, scope: Scope) -> bool:
    """Whether the node is `tool` or `lower(tool)`."""
    if node.kind in ("call", "method") and node.text == "lower" and len(node.parts) == 1:
        node = node.parts[0]
    return path_of(node, scope) == ("tool",)


def _from_policy(node: Node, scope: Scope) -> bool:
    """Whether the policy alone gives the node its value: from literals, lists or loops on them."""
    sources = [scope.get(each.text, each) for each in node.walk() if each.kind == "name"]
    return all(
        each.text == "lists" for source in sources for each in source.walk() if each.kind == "name"
    )


def _provided(condition: str, value: str) -> str:
    """CEL that evaluates the value once, as `it`, and fails unless the condition holds."""
    return f"[{value}].filter(it, {condition})[0]"


def _always_comparable(*sides: Node) -> bool:
    """Whether the library's own == cannot meet two different types here."""
    has_null = any(side.text == "null" and side.kind == "literal" for side in sides)
    return has_null or all(map(_is_type, sides))


def _is_type(node: Node) -> bool:
    return (node.kind, node.text) == ("call", "type") or (
        node.kind == "name" and node.text in _TYPES
    )

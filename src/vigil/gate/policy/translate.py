"""Checks a rule's names, and rewrites it as CEL that reaches its data through the runtime."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from math import inf

from vigil.gate.policy.helpers import HELPERS
from vigil.gate.policy.model import Mistake
from vigil.gate.policy.patterns import Pattern
from vigil.gate.policy.runtime import Path, Program, Runtime
from vigil.gate.policy.syntax import Node, literal_value
from vigil.gate.policy.values import TEXT_TESTS, Members, canonical_tools

MAX_PATTERNS = 500

VARIABLES = ("agent_id", "tool", "args", "context", "bii", "lists")
_TYPES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")
_MACROS = {"all": (3,), "exists": (3,), "exists_one": (3,), "filter": (3,), "map": (3, 4)}
_CONVERSIONS = ("bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint")
_TIME_PARTS = (
    "Date", "DayOfMonth", "DayOfWeek", "DayOfYear", "FullYear", "Hours", "Milliseconds", "Minutes",
    "Month", "Seconds",
)  # fmt: skip
# How many arguments each takes, a method's receiver included.
_SHARED = {"matches": (2,)} | {name: counts for name, (_, counts) in HELPERS.items()}
_FUNCTIONS = _SHARED | dict.fromkeys((*_CONVERSIONS, "has"), (1,))
_METHODS = (
    _SHARED
    | _MACROS
    | dict.fromkeys(("contains", "endsWith", "startsWith"), (2,))
    | {f"get{part}": (1,) for part in _TIME_PARTS}
)

Scope = Mapping[str, Node]  # each loop variable, with what it ranges over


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


class Translator:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.variables_read: set[str] = set()
        self.unchecked_patterns: list[str] = []
        self._paths: dict[Path, int] = {}
        self._named_sets: dict[tuple[str, bool], int] = {}
        self._pattern_lists: set[str] = set()
        self._may_grow = False

    def program(self, tree: Node, strict: bool) -> Program:
        """`strict` says that a match restricts the call, rather than allowing it."""
        from vigil.gate.policy.native import cel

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
        if node.text in ("==", "!=") and any(_is_tool(part, scope) for part in node.parts):
            sides = ", ".join(f"_canonical({self._as_sent(part, scope)})" for part in node.parts)
            return f"({'!' * (node.text == '!=')}_equal({sides}))"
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
                return "{" + ", ".join(f"{key}: {value}" for key, value in pairs) + "}"
            case "field":
                return f"{parts[0]}.{node.text}"
            case "index":
                return f"{parts[0]}[{parts[1]}]"
            case "unary":
                return f"({node.text}{parts[0]})"
            case "choice":
                return f"({parts[0]} ? {parts[1]} : {parts[2]})"
        if node.text in ("==", "!=") and not _always_comparable(*node.parts, scope=scope):
            return f"({'!' * (node.text == '!=')}_equal({parts[0]}, {parts[1]}))"
        return "(" + f" {node.text} ".join(parts) + ")"

    def _as_sent(self, node: Node, scope: Scope) -> str:
        """Writes an operand of a comparison that allows for both spellings of the tool's name."""
        if not _is_tool(node, scope):
            return self._write(node, scope)
        name = f"_read({self._path_number(('tool_as_sent',))})"
        return name if node.kind == "name" else f"_lower({name})"

    def _path_number(self, path: Path) -> int:
        variable, *fields = path
        if variable == "lists" and fields and fields[0] not in self.runtime.lists:
            raise Mistake(unknown("list", fields[0], self.runtime.lists))
        if variable not in ("args", "context") and len(fields) > (variable == "lists"):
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
        spelled = canonical_tools if of_tool else list
        around = "_canonical({})" if of_tool else "{}"
        written = around.format(written)
        if path and path[0] == "lists":
            self._path_number(path)
            if (path[1], of_tool) not in self._named_sets:
                self._named_sets[path[1], of_tool] = len(sets)
                sets.append(Members(spelled(self.runtime.lists[path[1]])))
            return f"_listed({written}, {self._named_sets[path[1], of_tool]})"
        if container.kind == "list" and all(part.kind == "literal" for part in container.parts):
            sets.append(Members(spelled([literal_value(part) for part in container.parts])))
            return f"_listed({written}, {len(sets) - 1})"
        return f"_in({written}, {around.format(self._write(container, scope))})"

    def _call(self, node: Node, scope: Scope, strict: bool | None) -> str:
        name = node.text
        _check_signature(node)
        if name in _MACROS:
            return self._loop(node, scope, strict if name in ("all", "exists") else None)
        if name == "has":
            return self._presence(node.parts[0], scope)
        if name == "matches":
            self._note_patterns(node.parts[1], scope)
        if name in (*TEXT_TESTS, "matches") and _is_tool(node.parts[0], scope):
            tool, part = self._as_sent(node.parts[0], scope), self._write(node.parts[1], scope)
            return f'_tool_test("{name}", {tool}, {part}, {"true" if strict else "false"})'
        parts = [self._write(part, scope) for part in node.parts]
        if name in _SHARED:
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
    known, other = (_METHODS, _FUNCTIONS) if node.kind == "method" else (_FUNCTIONS, _METHODS)
    if name in other and name not in known:
        form = f"{name}(x)" if node.kind == "method" else f"x.{name}(...)"
        raise Mistake(f"{name} is written {form}")
    if name not in known:
        raise Mistake(unknown("function", name, known | other))
    if len(node.parts) not in known[name]:
        counts = " or ".join(str(count - (node.kind == "method")) for count in known[name])
        raise Mistake(f"wrong number of arguments: {name}() takes {counts}")


def _is_tool(node: Node, scope: Scope) -> bool:
    """Whether the node is `tool` or `lower(tool)`."""
    if node.kind in ("call", "method") and node.text == "lower" and len(node.parts) == 1:
        node = node.parts[0]
    return path_of(node, scope) == ("tool",)


def _always_comparable(*sides: Node, scope: Scope) -> bool:
    """Whether the library's own == cannot meet two different types here."""
    if any(side.text == "null" and side.kind == "literal" for side in sides):
        return True
    return all(_is_text(side, scope) for side in sides) or all(map(_is_type, sides))


def _is_text(node: Node, scope: Scope) -> bool:
    if node.kind in ("call", "method"):
        return node.text in ("host", "lower", "normpath", "string")
    return isinstance(literal_value(node), str) or path_of(node, scope) in (
        ("tool",),
        ("agent_id",),
    )


def _is_type(node: Node) -> bool:
    return (
        node.text == "type" if node.kind == "call" else node.kind == "name" and node.text in _TYPES
    )

"""Describes one command in the plain values that rules read."""

import re
import shlex
from typing import Literal, NamedTuple, TypedDict

from vigil.gate.policy.shell.arguments import File, SortedWords, named_file
from vigil.gate.policy.shell.expansion import Value, literal
from vigil.gate.policy.shell.knowledge import knowledge
from vigil.gate.policy.shell.paths import UNKNOWN_FOLDER, resolve
from vigil.gate.policy.shell.tokens import Span

PartKind = Literal["command", "assignment", "redirection", "function", "unknown"]

_NO_FILES = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr")


class Command(NamedTuple):
    span: Span
    stdin: str = "inherited"
    wrappers: tuple[str, ...] = ()
    words: tuple[Value, ...] = ()
    assignments: tuple[tuple[str, Value], ...] = ()
    redirections: tuple[tuple[str, str, Value], ...] = ()  # descriptor, operator and target
    kind: PartKind = "command"
    reason: str = ""  # why it is unknown
    expands: tuple[str, ...] = ()
    own: tuple[Value, ...] | None = None  # a wrapper's arguments, without the command that it runs
    folder: str = UNKNOWN_FOLDER


class Fields(TypedDict):
    """The variable `command`. The manual explains each field."""

    kind: PartKind
    program: str
    path: str
    name: str
    args: list[str]
    flags: list[str]
    operands: list[str]
    patterns: list[str]
    form: str
    line: str
    known: bool
    hides_flags: bool
    folder: str
    assignments: list[str]
    expands: list[str]
    stdin: str
    wraps: bool
    wrappers: list[str]


class Part(NamedTuple):
    fields: Fields
    files: list[File]
    span: Span  # where it stands in the text
    reason: str  # why it is unknown


def describe(command: Command) -> Part:
    first, *args = command.words or [literal("")]
    place, slash, program = first.text.rpartition("/")
    installed = not slash or re.fullmatch(knowledge().installed_in, place)
    by_name = installed or re.fullmatch(knowledge().environments, place)
    name = knowledge().usual_name(program if by_name else first.text)
    name += "()" * (command.kind == "function")
    own = args if command.own is None else command.own
    words = SortedWords(name, own, command.folder, has_input=command.stdin != "inherited")
    files = [named_file("run", first, command.folder)] if not installed else []
    if command.kind == "command":
        files += [File("enter", words.folder), *words.files]
    for _, operator, target in command.redirections:
        files += [named_file(access, target, command.folder) for access in _uses(operator, target)]
    # The shell empties the target of `sort a > a` before the command can read it.
    inputs = {file.path for file in files if file.access in ("read", "search")}
    for _, operator, target in command.redirections:
        if operator in (">", ">|", "&>") and (path := resolve(target, command.folder)) in inputs:
            files.append(File("delete", path))
    assignments = [f"{variable}={value.text}" for variable, value in command.assignments]
    fields: Fields = {
        "kind": command.kind,
        "program": program,
        "path": first.text,
        "name": words.name,
        "args": [arg.text for arg in args],
        "flags": list(words.flags),
        "operands": [word.text for word in words.operands],
        "patterns": words.patterns,
        "form": " ".join([words.name, *words.flags]),
        "line": shlex.join(word.text for word in command.words),
        "known": all(arg.known for arg in args) and all(v.known for _, v in command.assignments),
        "hides_flags": words.hides_flags,
        "folder": words.folder,
        "assignments": assignments,
        "expands": list(command.expands),
        "stdin": command.stdin,
        "wraps": command.own is not None,
        "wrappers": list(command.wrappers),
    }
    files = [file for file in dict.fromkeys(files) if file.path not in _NO_FILES]
    return Part(fields, files, command.span, command.reason)


def _uses(operator: str, target: Value) -> tuple[str, ...]:
    """What a redirection does with the file that it names, if it names one."""
    copies = operator.endswith("&") and target.known and re.fullmatch(r"[0-9]+-?|-", target.text)
    if copies or operator.startswith("<<") or target.kind == "pipe":
        return ()
    return ("read",) * ("<" in operator) + ("write",) * (">" in operator)

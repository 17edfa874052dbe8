"""Describes one command in the plain values that rules read."""

import posixpath
import re
from typing import Literal, NamedTuple, TypedDict

from vigil.gate.policy.shell.expansion import Kind, Value, literal
from vigil.gate.policy.shell.programs import Usage, knowledge
from vigil.gate.policy.shell.tokens import Span

# It is absolute, so that no rule can take an unknown path for one inside the project.
UNKNOWN_FOLDER = "/<unknown>"
_LONGEST_NAME = 255

PartKind = Literal["command", "assignment", "redirection", "function", "unknown"]


class Argument(TypedDict):
    text: str  # after quote removal, with a stand-in such as `$name` for what is not known
    kind: Kind
    prefix: str  # the literal text that it starts with
    many: bool  # it may become several words, or none
    role: Literal["flag", "value", "operand"]
    after: str  # the text of the argument before it
    path: str  # the file that it names if it names one; empty for a flag without a value
    pattern: str  # if it is not literal, a regular expression for that file's base name


class Variable(TypedDict):
    name: str
    value: str
    known: bool


class Stream(TypedDict):
    descriptor: int
    operator: str
    kind: Literal["read", "write", "copy", "null", "text"]
    target: Argument


class Part(TypedDict):
    kind: PartKind
    reason: str  # why a part is unknown
    program: str
    path: str
    args: list[str]
    words: list[Argument]
    flags: list[str]
    operands: list[str]
    paths: list[str]
    known: bool  # every argument is literal
    more_args: bool  # xargs or find supplies arguments
    folder: str
    assignments: list[Variable]
    redirections: list[Stream]
    reads: list[str]
    writes: list[str]
    stdin: str
    wrappers: list[str]  # the programs that run it, outermost first
    span: list[int]


class Command(NamedTuple):
    span: Span
    stdin: str
    wrappers: tuple[str, ...] = ()
    words: tuple[Value, ...] = ()
    assignments: tuple[tuple[str, Value], ...] = ()
    redirections: tuple[tuple[str, str, Value], ...] = ()  # descriptor, operator and target
    kind: PartKind = "command"
    reason: str = ""


def describe(command: Command, folder: str) -> Part:
    path = command.words[0].text if command.words else ""
    program, args = posixpath.basename(path), command.words[1:]
    words = _arguments(args, knowledge().leading.get(program, Usage()), folder)
    streams = [_stream(*redirection, folder) for redirection in command.redirections]
    flags = (flag for word in words if word["role"] == "flag" for flag in _flags(word["text"]))
    return {
        "kind": command.kind,
        "reason": command.reason,
        "program": program,
        "path": path,
        "args": [word["text"] for word in words],
        "words": words,
        "flags": list(dict.fromkeys(flags)),
        "operands": [word["text"] for word in words if word["role"] == "operand"],
        "paths": [word["path"] for word in words if word["path"]],
        "known": all(arg.known for arg in args),
        "more_args": any(kind == "supplied" for arg in args for kind, _ in arg.stretches),
        "folder": folder,
        "assignments": [
            {"name": name, "value": value.text, "known": value.known}
            for name, value in command.assignments
        ],
        "redirections": streams,
        "reads": [
            s["target"]["path"] for s in streams if s["kind"] == "read" or s["operator"] == "<>"
        ],
        "writes": [s["target"]["path"] for s in streams if s["kind"] == "write"],
        "stdin": command.stdin,
        "wrappers": list(command.wrappers),
        "span": list(command.span),
    }


def resolve(value: Value, folder: str) -> str:
    """An absolute path, worked out as text. Where the start is unknown, the known end is kept."""
    text = value.text
    if value.kind in ("unknown", "supplied"):
        kind, end = value.stretches[-1]
        return _under_unknown(end.partition("/")[2] if kind == "literal" else "")
    # `.*` matches `..` in older shells, and a program may expand a `~` that the shell has left.
    if text.startswith("~") or (value.kind == "glob" and _may_climb(text)):
        return _under_unknown(text.partition("/")[2])
    if folder.startswith(UNKNOWN_FOLDER) and not text.startswith("/"):
        return _under_unknown(f"{folder.removeprefix(UNKNOWN_FOLDER)}/{text}")
    return posixpath.normpath("/" + posixpath.join(folder, text).lstrip("/"))


def _under_unknown(end: str) -> str:
    return UNKNOWN_FOLDER + posixpath.normpath("/" + end.lstrip("/")).rstrip("/")


def _may_climb(glob: str) -> bool:
    names = glob.split("/")
    if "**" in glob and ".." in names:
        return True
    return any(re.fullmatch(r"\.(?:\*++|\**+[.?]\**+|\**+\[.*)", n) for n in names if n != "..")


def _flags(text: str) -> list[str]:
    """`-rf` may be one flag or two, so it is listed both ways."""
    letters = re.match(r"-([A-Za-z0-9]*+)", text)
    return [
        text.partition("=")[0],
        *(f"-{c}" for c in dict.fromkeys(letters[1] if letters else "")),
    ]


def _arguments(args: tuple[Value, ...], leading: Usage, folder: str) -> list[Argument]:
    words: list[Argument] = []
    flags_ended, awaiting = False, ""
    for arg in args:
        flag, named = awaiting, arg
        role: Literal["flag", "value", "operand"] = "value" if awaiting else "operand"
        awaiting = ""
        if not flag and not flags_ended and arg.prefix.startswith("-") and arg.text != "-":
            role, flags_ended = "flag", arg == literal("--")
            # A value follows `=`, or a short flag's letters as in `-o/tmp/out`.
            head = re.match(r"--[^=]*+=?|-[\w-]*+=?", arg.prefix)
            named = arg.after(head.end() if head else 0)
            flag = arg.prefix.partition("=")[0]
            if not named.text and leading.takes_value(arg.text):
                awaiting = flag
        elif not flag:
            leading = Usage()
        word = _argument(arg, named, folder)
        word["role"], word["after"] = role, words[-1]["text"] if words else ""
        if role == "flag" and not named.text:
            word["path"] = ""
        elif flag in leading.folder.split():
            folder = word["path"] if named.known and len(word["path"]) < 4096 else UNKNOWN_FOLDER
        words.append(word)
    return words


def _argument(arg: Value, named: Value, folder: str) -> Argument:
    return {
        "text": arg.text,
        "kind": arg.kind,
        "prefix": arg.prefix,
        "many": arg.many,
        "role": "operand",
        "after": "",
        "path": resolve(named, folder),
        "pattern": "" if named.known else _name_pattern(named),
    }


def _name_pattern(value: Value) -> str:
    shape = "".join(text if kind == "literal" else "\0" for kind, text in value.stretches)
    name = shape.rstrip("/").rpartition("/")[2]
    brackets = [text for kind, text in value.stretches if kind == "glob" and "[" in text]
    if value.arbitrary or len(name) > _LONGEST_NAME or any("/" in text for text in brackets):
        return "(?s)^.*$"
    if value.kind == "glob":
        # A leading wildcard does not match a leading dot.
        start = r"(?:[^.].*)?" if name.startswith("\0") else ""
        name = name.lstrip("\0")
    else:
        # What is unknown may hold a slash, and so start the name afresh.
        start, name = "", "\0" * ("\0" in name) + name.rpartition("\0")[2]
    literals = (re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text) for text in name.split("\0"))
    return f"(?s)^{start}{'.*'.join(literals)}$"


def _stream(descriptor: str, operator: str, target: Value, folder: str) -> Stream:
    word = _argument(target, target, folder)
    kind: Literal["read", "write", "copy", "null", "text"] = "write" if ">" in operator else "read"
    if operator.startswith("<<"):
        kind, word["path"] = "text", ""
    elif operator.endswith("&") and target.known and re.fullmatch(r"[0-9]+-?|-", target.text):
        kind, word["path"] = "copy", ""
    elif target == literal("/dev/null"):
        kind = "null"
    number = int(descriptor or operator[0] != "<")
    return {"descriptor": number, "operator": operator, "kind": kind, "target": word}

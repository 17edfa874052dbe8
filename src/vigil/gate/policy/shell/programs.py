"""Finds the commands that a program runs, and the variables that a builtin sets."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vigil.gate.policy.shell.expansion import UNKNOWN, Kind, Value, joined, literal
from vigil.gate.policy.shell.knowledge import Usage, knowledge
from vigil.gate.policy.shell.limits import Budget, Unsure

_SUPPLIED = Value((("supplied", "{}"),), many=True)
_SOME_PACKAGE = literal("<package>")
_SHELL_OPTIONS = ("errexit", "nounset", "pipefail", "xtrace")


class Wrapped(NamedTuple):
    """What a wrapper runs: a command's words, or a script."""

    words: list[Value]
    script: str | None = None
    folder: Value | None = None
    assignments: tuple[tuple[str, Value], ...] = ()
    own: tuple[Value, ...] | None = None  # the arguments that are the wrapper's alone


def wrapped(usage: Usage, args: list[Value], budget: Budget) -> Iterator[Wrapped]:
    if usage.runs == "actions":
        yield from _actions(usage, args, budget)
        return
    flags: list[tuple[str, Value]] = []
    own: list[Value] = []
    if usage.runs == "module":
        at = next((at for at, arg in enumerate(args) if arg.text not in usage.switches.split()), 0)
        if args[at : at + 1] == [literal("-m")] and args[at + 1 :]:
            yield Wrapped(args[at + 1 :], own=tuple(args[:at]))
        return
    if subcommands := usage.subcommands.split():
        if not any(arg.may_be(name) for arg in args for name in subcommands):
            return
        args = _after_flags(usage, args, flags)
        if not args or _known(args[0]) not in subcommands:
            return
        own, args = args[:1], args[1:]
    if usage.dashes is not None:
        args = _after_dashes(usage, args, flags)
    else:
        args = _after_flags(usage, args, flags)
    if any(usage.is_idle(flag) for flag, _ in flags):
        return
    if any(arg.many for arg in args[: usage.operands]):
        raise Unsure("a wrapper's arguments are known only at run time")
    own += [joined([("literal", flag + "=" * bool(v.text)), *v.stretches]) for flag, v in flags]
    own += args[: usage.operands]
    args = args[usage.operands :]
    folders = [value for flag, value in flags if flag in usage.folder.split()]
    if any(flag in usage.packages.split() for flag, _ in flags):
        # Whichever package it is, a path that does not climb stays in the workspace.
        stays = all(arg.known and ".." not in arg.text for arg in args)
        folders.append(_SOME_PACKAGE if stays else UNKNOWN)
    if len(folders) > 1:
        folders = [UNKNOWN]
    folder = folders[0] if folders else None
    if usage.runs == "script":
        yield Wrapped([], " ".join(map(_known, args)), folder, own=tuple(own))
    elif usage.runs == "shell":
        yield from _shell(args, flags)
    else:
        assignments = []
        for arg in args if usage.assignments else ():
            if not (found := assignment(arg)):
                break
            assignments.append(found)
        words = args[len(assignments) :] or [literal(name) for name in usage.default.split()]
        if words:
            words = _supplied(usage, words, flags, budget)
            yield Wrapped(words, None, folder, tuple(assignments), tuple(own))


def assignment(arg: Value) -> tuple[str, Value] | None:
    name, equals, _ = arg.prefix.partition("=")
    return (name, arg.after(len(name) + 1)) if equals and not arg.many else None


def variables_set(program: str, args: list[Value]) -> list[tuple[str, Value]]:
    """Raises Unsure for a builtin that may run text, such as a subscript in a variable's name."""
    pattern = knowledge().guarded.get(program)
    if pattern is not None and not re.fullmatch(pattern, " ".join(map(_known, args))):
        raise Unsure("a builtin may run text or change how the shell reads commands")
    if program in ("test", "["):
        for before, arg in zip([literal(""), *args], args, strict=False):
            if arg.arbitrary or (arg.many and arg.may_be("-v")):
                raise Unsure("a test's operators are known only at run time")
            if before.may_be("-v") and (not arg.known or "[" in arg.text):
                raise Unsure("a variable's name is known only at run time")
    if program == "wait" and any(arg.prefix.startswith("-") or arg.may_be("-p") for arg in args):
        raise Unsure("a variable's name is known only at run time")
    if program == "printf" and args and (args[0].may_be("-v") or args[0].prefix.startswith("-v")):
        flags: list[tuple[str, Value]] = []
        _after_flags(Usage(values="-v"), args, flags)
        return [(_known(name), UNKNOWN) for _, name in flags]
    if usage := knowledge().setters.get(program):
        names = _after_flags(usage, args, []) or [literal("REPLY")] * (program == "read")
        return [(program == "export" and assignment(a)) or (_known(a), UNKNOWN) for a in names]
    return []


def _known(arg: Value) -> str:
    if not arg.known:
        raise Unsure("a word that decides what runs is known only at run time")
    return arg.text


def _after_flags(usage: Usage, args: list[Value], flags: list[tuple[str, Value]]) -> list[Value]:
    """Adds the leading flags, with their values, to `flags`, and returns the other words."""
    rest = iter(args)
    for arg in rest:
        if arg.prefix[:1] not in ("-", "+", "") or not arg.text:
            return [arg, *rest]
        if (text := _known(arg)) == "--":
            break
        if text[0] == "+" or not 1 < len(text) < 4096:
            raise Unsure("a wrapper or builtin has an unfamiliar flag")
        while text:
            long = text.startswith("--")
            flag, equals, attached = text.partition("=") if long else (text[:2], "", text[2:])
            if usage.takes_value(flag) and not (attached and usage.runs == "shell"):
                value = literal(attached) if attached or equals else next(rest, literal(""))
                if value.many:
                    raise Unsure("a wrapper's arguments are known only at run time")
                flags.append((flag, value))
                break
            familiar = flag in usage.switches.split() or usage.is_idle(flag)
            if equals or not familiar or attached.startswith("-") or len(flags) > 64:
                raise Unsure("a wrapper or builtin has an unfamiliar flag")
            flags.append((flag, literal("")))
            text = attached and "-" + attached
    return list(rest)


def _after_dashes(usage: Usage, args: list[Value], flags: list[tuple[str, Value]]) -> list[Value]:
    if literal("--") in args:
        at = args.index(literal("--"))
        operands = map(_known, _after_flags(usage, args[:at], flags))
        if all(text[:1] != "-" and re.fullmatch(usage.dashes or "", text) for text in operands):
            return args[at + 1 :]
    raise Unsure("a wrapper's command does not plainly follow `--`")


def _shell(args: list[Value], flags: list[tuple[str, Value]]) -> Iterator[Wrapped]:
    if any(flag == "-o" and _known(value) not in _SHELL_OPTIONS for flag, value in flags):
        raise Unsure("a shell has an unfamiliar option")
    if args and any(flag == "-c" for flag, _ in flags):
        yield Wrapped([], _known(args[0]), own=())
    elif not args or re.search(r"(^|/)(stdin|fd/[0-9]+)$", _known(args[0])):
        raise Unsure("a shell reads its commands from its input")


def _supplied(
    usage: Usage, words: list[Value], flags: list[tuple[str, Value]], budget: Budget
) -> list[Value]:
    markers = [_known(value) for flag, value in flags if flag == usage.replaces]
    for marker in markers:
        words = [_replaced(word, marker, budget) for word in words]
    appends = usage.appends and not (markers and flags[-1][0] == usage.replaces)
    return [*words, _SUPPLIED] if appends else words


def _replaced(word: Value, marker: str, budget: Budget) -> Value:
    if not word.known or not marker:
        return Value((("unknown", word.text or marker),), word.many)
    budget.spend(1 + word.text.count(marker), len(word.text))
    stretches: list[tuple[Kind, str]] = []
    for text in word.text.split(marker):
        stretches += [("supplied", marker), ("literal", text)]
    return joined(stretches[1:])


def _actions(usage: Usage, args: list[Value], budget: Budget) -> Iterator[Wrapped]:
    actions = [*usage.values.split(), *usage.elsewhere.split()]
    texts = [arg.text if arg.known else "" for arg in args]
    # Every such word starts a command, since an earlier one may be only a test's value.
    for start in (at for at, text in enumerate(texts) if text in actions):
        words: list[Value] = []
        for at in range(start + 1, len(args)):
            if texts[at] == "+" and texts[at - 1] == "{}":
                words[-1] = _SUPPLIED
                break
            if texts[at] == ";":
                break
            words.append(_replaced(args[at], "{}", budget))
        if words:
            yield Wrapped(
                words, folder=UNKNOWN if texts[start] in usage.elsewhere.split() else None
            )
    # An action needs both a start and an end, so one vague word cannot make one alone.
    vague = [a for a in args if not a.known and any(map(a.may_be, [*actions, ";", "+", "{}"]))]
    if vague and (len(vague) > 1 or vague[0].many or ";" in texts or "+" in texts):
        raise Unsure("the actions of a search are known only at run time")

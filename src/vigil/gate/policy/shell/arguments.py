"""Sorts a command's words into subcommands, flags, operands and files, by arguments.toml."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vigil.gate.policy.shell.expansion import Value, literal
from vigil.gate.policy.shell.knowledge import ACCESSES, Arguments, knowledge
from vigil.gate.policy.shell.paths import UNKNOWN_FOLDER, resolve

_SUBCOMMAND = re.compile(r"[\w:][\w:-]{0,63}", re.ASCII)
_SHORT_FLAGS = re.compile(r"-([A-Za-z0-9]{0,64})")
_FROM_FILE = re.compile(r"(?:[^=@]*+=)?@")  # As in `@file` and `field=@file`.
_UNDESCRIBED = Arguments()


class File(NamedTuple):
    access: str
    path: str
    wildcard: bool = False


def named_file(access: str, word: Value, folder: str) -> File:
    return File(access, resolve(word, folder), word.kind == "glob")


class SortedWords:
    def __init__(self, name: str, args: Iterable[Value], folder: str, *, has_input: bool) -> None:
        self.name, self.folder = name, folder
        self.flags: dict[str, None] = {}
        self.operands: list[Value] = []
        self.patterns: list[str] = []
        self.files: list[File] = []
        self.hides_flags = False
        self._usage = knowledge().arguments.get(name, _UNDESCRIBED)
        self._read(iter(args))
        self._place_operands(has_input)

    def _read(self, words: Iterator[Value]) -> None:
        awaits_subcommand = self._usage.subcommands
        for word in words:
            if word.text == "--" and word.known:
                self.flags["--"] = None
                self.operands += words
            elif word.prefix.startswith("-") and word.text != "-":
                # The word after an unfamiliar flag may be its value, and so names no subcommand.
                awaits_subcommand &= self._flag(word, words)
            elif word.text in self._usage.switches:
                self.flags[word.text] = None
            elif awaits_subcommand and word.known and _SUBCOMMAND.fullmatch(word.text):
                self.name += f" {word.text}"
                if self._usage.leading:
                    self.flags.clear()
                inherited = _UNDESCRIBED if self._usage.leading else self._usage
                self._usage = knowledge().arguments.get(self.name, inherited)
                awaits_subcommand = self._usage.subcommands and self.name in knowledge().arguments
            else:
                awaits_subcommand = False
                unknown_start = not word.prefix and word.kind in ("unknown", "supplied")
                self.hides_flags |= unknown_start or word.arbitrary
                self.operands.append(word)

    def _flag(self, word: Value, words: Iterator[Value]) -> bool:
        """Takes the flag with its value, and says whether it is certain where that ends."""
        usage, text = self._usage, word.prefix
        self.hides_flags |= word.arbitrary
        if text.startswith("--") or usage.whole:
            flag, equals, _ = text.partition("=")
            flag = "-" + flag.lstrip("-") if usage.whole else flag
            self.flags[flag] = None
            self.hides_flags |= not equals and not word.known
            role = usage.roles.get(flag) or self._abbreviated(flag)
            if equals:
                self._value(role or usage.others, word.after(text.index("=") + 1))
            elif role:
                self._value(role, next(words, literal("")))
            return bool(role or (equals and not usage.leading)) or flag in usage.switches
        letters = _SHORT_FLAGS.match(text)
        flags = [f"-{letter}" for letter in (letters[1] if letters else "")]
        for end, flag in enumerate(flags, 2):
            self.flags[flag] = None
            if role := usage.roles.get(flag):
                value = word.after(end + (text[end : end + 1] == "="))
                self._value(role, value if word.text != text[:end] else next(words, value))
                return all(each in usage.switches for each in flags[: end - 2])
        self.hides_flags |= not word.after(len(text)).numeric or len(flags) == 64
        rest = word.after(len(flags) + 1 + (text[len(flags) + 1 :][:1] == "="))
        self._value(usage.others, rest)
        return not rest.text and all(flag in usage.switches for flag in flags)

    def _abbreviated(self, flag: str) -> str | None:
        """Many programs take `--out` for `--output`, so a file that it would write is listed."""
        writes = (name for name, role in self._usage.roles.items() if role == "write")
        return "write" if any(_abbreviates(flag, name) for name in writes) else None

    def _value(self, role: str, word: Value) -> None:
        self.hides_flags |= word.arbitrary and role not in ACCESSES
        if role == "pattern":
            self.patterns.append(word.text)
            self.hides_flags |= not word.known and self._usage.operands[0] == "pattern"
        elif role == "enter":
            path = resolve(word, self.folder)
            self.folder = path if word.known and len(path) < 4096 else UNKNOWN_FOLDER
        elif role == "glob":
            self.files.append(File("search", resolve(word, self.folder), wildcard=True))
        elif role in ACCESSES and word.text not in ("", "-") and word.kind != "pipe":
            self.files.append(named_file(role, word, self.folder))
            if role == "read" and (marker := _FROM_FILE.match(word.prefix)):
                self.files.append(named_file(role, word.after(marker.end()), self.folder))

    def _has(self, names: Iterable[str]) -> bool:
        return any(flag == n or _abbreviates(flag, n) for n in names for flag in self.flags)

    def _place_operands(self, has_input: bool) -> None:
        usage, roles = self._usage, list(self._usage.operands)
        operands = self.operands
        if self._has(usage.rewrites):  # An empty word is the suffix in BSD's `sed -i ''`.
            operands = [word for word in operands if word.text]
            roles[-1] = "write"
        elif self.flags.keys() & usage.names_only:
            roles[-1] = "list"
        # After `-e PATTERN` or `-f FILE`, the first operand is a file like the rest.
        if roles[0] == "pattern" and (self.patterns or self._has(usage.instead)):
            del roles[0]
        searches_folder = not has_input or self._has(usage.recursive)
        if roles[-1] == "search" and len(operands) < len(roles) and searches_folder:
            self.files.append(File("search", self.folder))
        if usage.last and len(operands) > 1:
            *operands, last = operands
            self._value(usage.last, last)
            folder = resolve(last, self.folder)
            for word in operands if len(folder) < 4096 else ():  # the last may be a folder
                name = posixpath.basename(resolve(word, self.folder))
                self.files.append(File(usage.last, f"{folder}/{name}", word.kind == "glob"))
        for at, word in enumerate(operands):
            self._value(roles[min(at, len(roles) - 1)], word)


def _abbreviates(flag: str, name: str) -> bool:
    return len(flag) > 2 and flag.startswith("--") and name.startswith(flag)

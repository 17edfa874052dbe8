"""What a word stands for, as far as that can be known before the script runs."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import groupby, product
from math import prod
from typing import Literal, NamedTuple

from vigil.gate.policy.shell.knowledge import knowledge
from vigil.gate.policy.shell.limits import Budget
from vigil.gate.policy.shell.tokens import NAME, Piece, Word, bare

Kind = Literal["literal", "glob", "number", "pipe", "supplied", "unknown"]
_VAGUENESS: tuple[Kind, ...] = ("literal", "number", "pipe", "glob", "supplied", "unknown")
_MAX_ALTERNATIVES = 64
_SIMPLE_BRACES = re.compile(r"[^{}]*+(?:\{[^{}\0]*+\}[^{}]*+)*+")
_RANGE = re.compile(r"(0|[1-9][0-9]{0,8})\.\.(0|[1-9][0-9]{0,8})")
_WILDCARD = re.compile(r"([*?]+|\[.*)", re.DOTALL)


class Value(NamedTuple):
    """An expanded word: stretches of literal text, and stand-ins for the rest."""

    stretches: tuple[tuple[Kind, str], ...]
    many: bool = False  # it may become several words, or none

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.stretches)

    @property
    def kind(self) -> Kind:
        return max((kind for kind, _ in self.stretches), key=_VAGUENESS.index, default="literal")

    @property
    def known(self) -> bool:
        return all(kind == "literal" for kind, _ in self.stretches)

    @property
    def prefix(self) -> str:
        return self.stretches[0][1] if self.stretches and self.stretches[0][0] == "literal" else ""

    @property
    def numeric(self) -> bool:
        return all(
            kind == "number" or (kind == "literal" and text.isascii() and text.isdigit())
            for kind, text in self.stretches
        )

    @property
    def arbitrary(self) -> bool:
        """Whether it may become further words that share nothing with what is written."""
        return self.many and self.kind in ("unknown", "supplied")

    def may_be(self, text: str) -> bool:
        if self.known or self.numeric:
            return self.text == text
        shape = [part if kind == "literal" else "*" for kind, part in self.stretches]
        if self.arbitrary:
            return True
        return len(self.prefix) <= len(text) and fnmatchcase(text, "".join(shape)[:32] + "*")

    def after(self, count: int) -> "Value":
        """The value without the first characters of its prefix."""
        if not count:
            return self
        return joined([("literal", self.prefix[count:]), *self.stretches[1:]], self.many)


def joined(stretches: Iterable[tuple[Kind, str]], many: bool = False) -> Value:
    runs = groupby((each for each in stretches if each[1]), key=lambda each: each[0])
    return Value(tuple((kind, "".join(text for _, text in run)) for kind, run in runs), many)


def literal(text: str) -> Value:
    return joined([("literal", text)])


UNKNOWN = Value((("unknown", "$(...)"),))
NUMBER = Value((("number", "$((...))"),))

Facts = Mapping[str, Value]  # variables by name, and the three keys below
FOLDER = "<folder>"
ORDINARY = "<ordinary>"  # present while no function, trap or option can have changed the shell
NUMERIC = "<numeric>"  # before a name: present while that variable holds a number
DEFAULT_IFS = literal(" \t\n")


def fields(word: Word, facts: Facts, budget: Budget) -> list[Value]:
    """The arguments that a word becomes."""
    words = _without_braces(word, budget)
    if words is None:
        return [Value((("unknown", single(word, facts, budget).text),), many=True)]
    return [_expand(each, facts, budget, split=True) for each in words if each]


def single(word: Word, facts: Facts, budget: Budget, *, assigned: bool = False) -> Value:
    """A word where the shell neither splits nor matches files, as in an assignment."""
    return _expand(word, facts, budget, split=False, assigned=assigned)


def _without_braces(word: Word, budget: Budget) -> list[Word] | None:
    """None if the braces are nested, hold quotes or expansions, or make too many words."""
    text = bare(word)
    if "{" not in text or not ("," in text or ".." in text):
        return [word]
    budget.spend(text.count("{"))
    if not _SIMPLE_BRACES.fullmatch(text):
        return None
    choices: list[list[Piece]] = []
    for piece in word:
        if piece.kind != "text" or piece.quoted:
            choices.append([piece])
            continue
        for chunk in filter(None, re.split(r"(\{[^{}]*+\})", piece.text)):
            inside, options = chunk[1:-1], [chunk]
            if chunk[0] == "{" and ("," in inside or ".." in inside):
                if choices and choices[-1][0].kind == "variable":  # `$a{b,c}` reads `$ab`
                    return None
                if "," in inside:
                    options = inside.split(",", _MAX_ALTERNATIVES)
                elif (ends := _RANGE.fullmatch(inside)) and int(ends[1]) <= int(ends[2]):
                    numbers = range(int(ends[1]), int(ends[2]) + 1)
                    options = [str(number) for number in numbers[: _MAX_ALTERNATIVES + 1]]
                else:
                    return None
            budget.spend(len(options))
            choices.append([Piece("text", option) for option in options])
    if prod(map(len, choices)) > _MAX_ALTERNATIVES:
        return None
    return [tuple(p for p in each if p != Piece("text")) for each in product(*choices)]


def _expand(
    word: Word, facts: Facts, budget: Budget, *, split: bool, assigned: bool = False
) -> Value:
    stretches: list[tuple[Kind, str]] = []
    many = False
    text = bare(word)
    budget.spend(len(word), len(text))
    if text.startswith("~"):
        user, slash, rest = word[0].text.partition("/")
        is_home = user == "~" and (slash or len(word) == 1)
        home = facts.get("HOME") if is_home else None
        stretches += home.stretches if home else [("unknown", user)]
        word = (Piece("text", slash + rest), *word[1:])
    # Shells differ on a `~` after `=` or `:` in what looks like an assignment.
    tildes = (assigned or re.match(rf"{NAME}(\[.*\])?\+?=", text)) and re.search("[=:]~", text)
    in_brackets = False
    for piece in word:
        if piece.kind == "text" and not piece.quoted and tildes and "~" in piece.text:
            head, tilde, tail = piece.text.partition("~")
            found: Iterable[tuple[Kind, str]] = [("literal", head), ("unknown", tilde + tail)]
            many = many or (split and bool(_WILDCARD.search(text)))
        elif piece.kind == "text" and not piece.quoted and split and text != "[":
            budget.spend(sum(map(piece.text.count, "*?")))
            chunks = _WILDCARD.split(piece.text)
            found = [("glob" if at % 2 else "literal", chunk) for at, chunk in enumerate(chunks)]
            many = many or len(chunks) > 1
        else:
            value = _piece(piece, facts, split and not piece.quoted)
            found, many = value.stretches, many or value.many
        for kind, part in found:
            budget.spend(0, len(part))
            # What follows `[` may belong to a set of characters.
            stretches.append(("glob" if in_brackets and kind == "literal" else kind, part))
            in_brackets = in_brackets or (kind == "glob" and "[" in part)
    budget.spend(len(stretches))
    return joined(stretches, many)


def _piece(piece: Piece, facts: Facts, split: bool) -> Value:
    if piece.kind == "text":
        return literal(piece.text)
    if piece.kind == "pipe":
        return Value((("pipe", "/dev/fd/63"),))
    value = None
    if piece.kind in ("number", "arithmetic"):
        value = NUMBER
    elif piece.kind == "variable":
        value = facts.get(piece.text) or (NUMBER if NUMERIC + piece.text in facts else None)
    elif piece.kind == "command" and ORDINARY in facts:
        value = _printed(piece, facts)
    if value and not split:
        return value
    whole = value and value.kind in ("literal", "number") and facts.get("IFS") == DEFAULT_IFS
    if value and whole and re.fullmatch(r"[^ \t\n*?\[\\]++", value.text):
        return value
    shown = f"${piece.text}" if piece.kind == "variable" else piece.text or UNKNOWN.text
    return Value((("unknown", shown),), many=split)


def _printed(piece: Piece, facts: Facts) -> Value | None:
    """The output of a familiar command, or of `$(cat <<'EOF' ... EOF)` around a long message."""
    if not piece.script or piece.script.outline not in ("c ", "c ; "):
        return None
    command = piece.script.tokens[0]
    words = [
        "".join(each.text if each.kind == "text" else "\0" for each in word)
        for word in ([] if command.name or command.assignments else command.words)
    ]
    outputs = {} if command.redirections else knowledge().outputs
    if output := outputs.get(" ".join(words)) or outputs.get(" ".join([*words[:2], "*"])):
        first, slash, rest = output.partition("/")
        starts = {"$PWD": facts.get(FOLDER), "$HOME": facts.get("HOME"), "$NUMBER": NUMBER}
        start = starts.get(first, literal(first))
        return start and joined([*start.stretches, ("literal", slash + rest)])
    if words != ["cat"]:
        return None
    if [(each.descriptor, each.operator[:2]) for each in command.redirections] != [("", "<<")]:
        return None
    body = command.redirections[0].word
    if not all(each.kind == "text" and each.quoted for each in body):
        return None
    return literal("".join(each.text for each in body).rstrip("\n"))

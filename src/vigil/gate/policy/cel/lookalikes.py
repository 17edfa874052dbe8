"""Texts that a reader takes for the same, such as `Acme Ltd` with and without a no-break space.

A comparison that is false only because of such a difference fails its rule. Calling it false would
let a call past a deny list, and calling it true would widen an allow list.
"""

import re
import string
from unicodedata import normalize

# A pattern that matches this is a search for punctuation or for the odd characters themselves.
NO_WORDS = f" {string.punctuation}"

_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]"
)
_CONTROL = re.compile(r"[\0-\x1f\x7f-\x9f]")
_TYPOGRAPHY = {"'": "\u2018\u2019", '"': "\u201c\u201d", "-": "\u2010\u2012\u2013\u2014\u2212"}
# Normalizing takes quadratic time on a long run of accents, so it is done in short pieces.
_PIECE = re.compile(r".{1,128}(?=[\w\s]|\Z)|.{1,128}", re.DOTALL)
_CLASS_OR_REST = re.compile(r"(\[(?:\\.|[^\]])*\]?)|(?:\\.|[^\[])+", re.DOTALL)


def plain(text: str) -> str:
    """The text in Unicode's NFKC form, with straight quotes and no invisible characters."""
    if text.isascii():
        return text
    text = "".join(normalize("NFKC", piece) for piece in _PIECE.findall(_INVISIBLE.sub("", text)))
    for straight, typeset in _TYPOGRAPHY.items():
        for character in typeset:
            text = text.replace(character, straight)
    return text


def plain_value(value: str | float) -> str:
    """A whole value as it reads: spacing does not count, nor do the quotes around a number."""
    if not isinstance(value, str):
        return str(value).lower()
    text = " ".join(plain(value).split())
    return text if text.isprintable() else _CONTROL.sub("", text)


def plain_pattern(pattern: str) -> str:
    """The regular expression with plain text. Its character classes stay as they are."""
    return _CLASS_OR_REST.sub(lambda piece: piece[1] or plain(piece[0]), pattern)

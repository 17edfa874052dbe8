"""Field types that several requests share."""

from typing import Annotated

from msgspec import Meta

# Not `^…$`, since `$` also matches before a final line break.
_NO_CONTROLS = r"^(?![\s\S]*[\x00-\x1f\x7f])"
_PLAIN_WORD = r"^[A-Za-z0-9][A-Za-z0-9_.-]*$(?!\n)"

# An error says these words in place of the pattern.
PATTERNS_IN_WORDS = {
    _NO_CONTROLS: "without control characters",
    _PLAIN_WORD: "of ASCII letters, digits and _ . - that starts with a letter or a digit",
}

Name = Annotated[str, Meta(min_length=1, max_length=256, pattern=_NO_CONTROLS)]
PolicyName = Annotated[str, Meta(max_length=64, pattern=_PLAIN_WORD)]
Id = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Note = Annotated[str, Meta(max_length=2000)]

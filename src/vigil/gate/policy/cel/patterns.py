"""Regular expressions, compiled once. The CEL library would spend 300 µs on that at each use."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from vigil.gate.policy.cel.lookalikes import NO_WORDS, plain_pattern
from vigil.gate.policy.tool_names import underscored_pattern


class Pattern:
    def __init__(self, text: str) -> None:
        """Raises ValueError, with the cause."""
        import re2  # type: ignore[import-untyped]

        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        options.max_mem = 1 << 20
        try:
            compiled = re2.compile(text.encode(), options)
        except re2.error as error:
            raise ValueError(error.args[0].decode(errors="replace")) from None
        self.text = text
        self.size: int = compiled.programsize
        self.search: Callable[[bytes], Any] = compiled.search

    @cached_property
    def plain(self) -> "Pattern | None":
        """This pattern for plain text, or None if it does not look for words."""
        try:
            pattern = self if self.text.isascii() else Pattern(plain_pattern(self.text))
        except ValueError:
            return None
        return None if pattern.search(NO_WORDS.encode()) else pattern

    @cached_property
    def underscored(self) -> "Pattern":
        """This pattern, rewritten for the canonical names of MCP tools."""
        return Pattern(underscored_pattern(self.text))


computed_pattern = lru_cache(maxsize=64)(Pattern)

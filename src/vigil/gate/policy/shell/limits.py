"""What one text may cost, and the ways of not knowing what it does."""

from collections.abc import Iterator
from contextlib import contextmanager

MAX_CHARACTERS = 1 << 20
MAX_PARTS = 1000
MAX_DEPTH = 24
MAX_STEPS = 60_000
_CHARACTERS_PER_STEP = 256


class Unparsable(Exception):
    """The text is not understood, or is past a limit. The message never quotes it."""


class TooCostly(Unparsable):
    """The text needs more steps than its budget has."""


class Unsure(Exception):
    """One command may run something that is known only at run time."""


class Budget:
    """Counts work, which variables, loops and nested scripts can multiply."""

    def __init__(self, steps: int = MAX_STEPS) -> None:
        self._steps_left = steps
        self._depth = 0

    def spend(self, steps: int = 1, characters: int = 0) -> None:
        self._steps_left -= steps + characters // _CHARACTERS_PER_STEP
        if self._steps_left < 0:
            raise TooCostly("the script has too many commands or words")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        if self._depth == MAX_DEPTH:
            raise Unparsable(f"the script is nested more than {MAX_DEPTH} deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

"""Runs translated rules, and stops one that takes too long or reads too large a value.

A rule calls back here for each value that it reads and on each turn of a loop. The library holds
the GIL, so these are the only moments at which the rule can be stopped.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import cached_property, partial
from time import perf_counter, thread_time
from typing import TYPE_CHECKING, Any, NamedTuple

from vigil.gate.policy.cel import conversions, values
from vigil.gate.policy.cel.functions import FUNCTIONS, TEXT_TESTS
from vigil.gate.policy.cel.lookalikes import plain, plain_value
from vigil.gate.policy.cel.patterns import Pattern, computed_pattern
from vigil.gate.policy.cel.values import Listed, Members, Unjudgeable, exact_number, loop_items
from vigil.gate.policy.tool_names import MCP_PREFIX, canonical_tool, underscored

if TYPE_CHECKING:
    from vigil.gate.policy.cel.library import cel

Path = tuple[str, ...]  # A path is a variable's name, then the fields to follow.

ITEM_WEIGHT = 64  # An item of a list or a map weighs this much, and a character weighs 1.


class Allowance(NamedTuple):
    seconds: float  # A call may use this much processor time.
    weight: float  # One value may weigh this much.
    work: float  # This limits a value's weight times the size of the rule or pattern reading it.


BRIEF = Allowance(seconds=0.005, weight=32_768, work=2_000_000)
AMPLE = Allowance(seconds=2, weight=float("inf"), work=float("inf"))


class Program(NamedTuple):
    code: "cel.Program"
    size: float  # This is infinite if the program can build values far larger than it reads.


class Runtime:
    """The tables that one policy's programs refer to, and the call that they are judging."""

    def __init__(self, lists: dict[str, list[Any]]) -> None:
        self.lists = lists
        self.paths: list[Path] = []
        self.sets: list[Listed] = []
        self.patterns: dict[str, Pattern] = {}
        self.exhausted = self._ran = False
        self._variables: dict[str, Any] = {}
        self._plain_texts: dict[str, str] = {}
        self._allowance = BRIEF
        self._wall_deadline = self._cpu_deadline = self._max_weight = self._weight_left = 0.0

    @cached_property
    def _context(self) -> "cel.Context":
        from vigil.gate.policy.cel.library import cel

        functions: dict[str, Callable[..., Any]] = {
            "_read": self._read,
            "_has": self._has,
            "_items_at": self._items_at,
            "_listed": self._listed,
            "_matches": self._matches,
            "_find": self._find,
            "_tool_test": self._tool_test,
            "_text_test": self._text_test,
            "_among": self._metered(lambda value, *listed: Listed(*listed).include(value)),
            "_in_range": conversions.in_range,
            "_negatable": conversions.negatable,
            "_printable": self._metered(conversions.printable),
            "_tick": self._tick,
            "_equal": self._metered(values.equal),
            "_in": self._metered(lambda value, items: Members(items).include(value)),
            "_items": self._metered(loop_items),
            **{f"_{name}": self._metered(function) for name, (function, _) in FUNCTIONS.items()},
        }
        return cel.Context(functions=functions)

    def begin(self, variables: dict[str, Any], allowance: Allowance) -> None:
        variables["lists"] = self.lists
        self._variables = variables
        self._allowance = allowance
        self._wall_deadline = perf_counter() + allowance.seconds
        self._cpu_deadline = thread_time() + allowance.seconds
        self.exhausted = self._ran = False

    def end(self) -> None:
        """Lets go of the call, which may be large."""
        self._variables = {}
        self._plain_texts.clear()

    def field(self, path: Path) -> Any:
        """The value as the call has it, or None if it is missing or time has run out."""
        try:
            self._tick()
            return self._follow(path)
        except (KeyError, TypeError, Unjudgeable):
            return None

    def run_all(self, programs: tuple[Program, ...]) -> bool | None:
        """The programs' answers, joined by `&&`."""
        matched: bool | None = True
        for program in programs:
            answer = self.value(program)
            if answer is False:
                return False
            if answer is not True:
                matched = None
        return matched

    def run(self, program: Program) -> bool | None:
        """The program's answer, or None if it failed or gave something other than a boolean."""
        answer = self.value(program)
        return answer if answer is True or answer is False else None

    def value(self, program: Program) -> Any:
        """The program's result, or None if it failed."""
        allowance = self._allowance
        if self._ran and self._out_of_time():
            self.exhausted = True
            return None
        self._ran = True
        if allowance is AMPLE:
            self._max_weight = allowance.weight
        elif program.size > allowance.work:
            self.exhausted = True
            return None
        else:
            self._max_weight = min(allowance.weight, allowance.work / program.size)
        try:
            return program.code.execute(self._context)
        except Exception:
            return None

    def _give_up(self) -> Unjudgeable:
        self.exhausted = True
        return Unjudgeable()

    def _out_of_time(self) -> bool:
        # The wall clock is the cheaper to read; the other leaves out time spent descheduled.
        return perf_counter() > self._wall_deadline and thread_time() > self._cpu_deadline

    def _tick(self) -> bool:
        if self._out_of_time():
            raise self._give_up()
        return True

    def _admit(self, value: Any) -> Any:
        """The value in the types that CEL has, if it is light enough."""
        if type(value) is str and len(value) <= ITEM_WEIGHT:
            return value
        if type(value) in (str, list, dict):
            self._tick()
        self._weight_left = self._max_weight
        return self._convert(value)

    def _convert(self, value: Any) -> Any:
        kind = type(value)
        if kind is int or kind is Decimal:
            return exact_number(value)
        if kind is str or kind is list or kind is dict:
            self._weight_left -= len(value) * (1 if kind is str else ITEM_WEIGHT)
            if self._weight_left < 0:
                raise self._give_up()
            if kind is list:
                return [self._convert(item) for item in value]
            if kind is dict:
                return {self._convert(key): self._convert(item) for key, item in value.items()}
        return value

    def _metered(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def metered(*arguments: Any) -> Any:
            if type(arguments[0]) is not str or len(arguments[0]) > ITEM_WEIGHT:
                self._tick()
            result = function(*arguments)
            return result if type(result) is bool else self._admit(result)

        return metered

    def _follow(self, path: Path) -> Any:
        value: Any = self._variables
        for key in path:
            value = value[key]
        return value

    def _read(self, path: int) -> Any:
        return self._admit(self._follow(self.paths[path]))

    def _has(self, path: int, key: object) -> bool:
        container = self._follow(self.paths[path])
        if type(container) is not dict or type(key) is not str:
            raise Unjudgeable
        if key in container:
            return True
        if plain_value(key) in container:
            raise Unjudgeable
        return False

    def _items_at(self, path: int) -> Any:
        container = self._follow(self.paths[path])
        if len(container) * ITEM_WEIGHT > self._max_weight:
            raise self._give_up()
        return self._admit(loop_items(container))

    def _listed(self, value: object, members: int) -> bool:
        return self.sets[members].include(value)

    def _text_test(self, test: str, text: str, part: str) -> bool:
        """Runs a test such as `contains`, and fails if only a look-alike makes it false."""
        if self._matches(text, part) if test == "matches" else TEXT_TESTS[test](text, part):
            return True
        if text.isascii() and part.isascii():
            return False
        text = self._plain(text)
        if test == "matches":
            pattern = self._pattern(part, text).plain
            alike = pattern and pattern.search(text.encode())
        else:
            part = self._plain(part)
            alike = any(map(str.isalnum, part)) and TEXT_TESTS[test](text, part)
        if alike:
            raise Unjudgeable
        return False

    def _plain(self, text: str) -> str:
        self._tick()
        if text not in self._plain_texts:
            self._plain_texts[text] = plain(text)
        return self._plain_texts[text]

    def _tool_test(self, test: str, name: str, part: str, widen: bool) -> bool:
        """Tests a tool's name in both spellings. `widen` also tries the part with underscores."""
        holds = partial(self._text_test, test)
        canonical = canonical_tool(name)
        if holds(name, part) or (canonical != name and holds(canonical, part)):
            return True
        if not widen or not name.startswith(MCP_PREFIX):
            return False
        # A part such as "." would be found in every MCP name once it is an underscore.
        names = (canonical, f"{MCP_PREFIX}0__0")
        if test == "matches":
            search = self._pattern(part, canonical).underscored.search
            here, everywhere = (search(each.encode()) is not None for each in names)
        else:
            here, everywhere = (TEXT_TESTS[test](each, underscored(plain(part))) for each in names)
        return here and not everywhere

    def _matches(self, text: str, source: str) -> bool:
        return self._pattern(source, text).search(text.encode()) is not None

    def _find(self, text: str, source: str) -> str:
        found = self._pattern(source, text).search(text.encode())
        if found is None:
            raise Unjudgeable
        return str(found[0].decode())

    def _pattern(self, source: str, text: str) -> Pattern:
        """The compiled pattern, if the allowance covers a search of this text."""
        self._tick()
        pattern = self.patterns.get(source)
        if pattern is None and self._allowance is AMPLE:
            pattern = computed_pattern(source)
        if pattern is None or len(text) * pattern.size > self._allowance.work:
            raise self._give_up()
        return pattern

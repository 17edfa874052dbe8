"""What a scenario is given and what it gives back."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

import trustme


@dataclass(frozen=True)
class Plan:
    seconds: float
    window: int
    ca: trustme.CA
    counted_calls: int = 1_000_000


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    more_is_better: bool = True
    detail: dict[str, Any] = field(default_factory=dict)  # Only in the JSON report.
    note: str = ""  # Printed under the table.


Scenario = Callable[[Any, Plan], AsyncIterator[Figure]]

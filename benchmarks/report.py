"""Medians with their spread, and ratios between them, as Markdown and as JSON."""

import os
import platform
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import msgspec
import psutil

from benchmarks.scenarios.base import Figure
from benchmarks.scenarios.delivery import PUBLISH
from benchmarks.systems.peers import PEERS

VIGILS = ("sqlite", "postgres", "postgres-3")

Cell = tuple[str, str]  # Measure and system.


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}, "
        f"Python {platform.python_version()}, VIGIL {version('vigil-gate')}"
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@dataclass
class Report:
    command: str
    figures: dict[str, dict[str, list[Figure]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    failures: list[str] = field(default_factory=list)

    def add(self, system: str, figure: Figure) -> None:
        self.figures[figure.measure][system].append(figure)

    def _values(self, measure: str, system: str) -> list[float]:
        return [figure.value for figure in self.figures.get(measure, {}).get(system, [])]

    def _cell(self, measure: str, system: str) -> str:
        values = self._values(measure, system)
        if not values:
            return ""
        spread = f" ({_number(min(values))} to {_number(max(values))})" if len(values) > 1 else ""
        return _number(statistics.median(values)) + spread

    def _best_peer(self, measure: str) -> str | None:
        runs = self.figures[measure]
        medians = {
            peer: statistics.median(self._values(measure, peer)) for peer in PEERS if peer in runs
        }
        if not medians:
            return None
        best = max if next(iter(runs.values()))[0].more_is_better else min
        return best(medians, key=medians.__getitem__)

    def _comparisons(self, system: str) -> Iterator[tuple[str, Cell, Cell]]:
        yield f"{PUBLISH} ÷ relay", (PUBLISH, system), (PUBLISH, "relay")
        for measure in self.figures:
            if peer := self._best_peer(measure):
                yield f"{measure} ÷ best peer ({peer})", (measure, system), (measure, peer)
            yield f"{measure} ÷ other version", (measure, system), (measure, f"{system}-against")
        yield "Events/s with history ÷ empty", (PUBLISH, f"{system}-history"), (PUBLISH, system)

    def ratios(self) -> dict[str, dict[str, float]]:
        ratios: dict[str, dict[str, float]] = defaultdict(dict)
        for system in VIGILS:
            for label, over, under in self._comparisons(system):
                if (top := self._values(*over)) and (bottom := self._values(*under)):
                    ratios[label][system] = statistics.median(top) / statistics.median(bottom)
        return ratios

    def markdown(self) -> str:
        systems = list(dict.fromkeys(name for runs in self.figures.values() for name in runs))
        rows = [[measure, *(self._cell(measure, s) for s in systems)] for measure in self.figures]
        parts = [f"`{self.command}` on {machine()}.", _table(["Median (range)", *systems], rows)]
        if ratios := self.ratios():
            vigils = [system for system in VIGILS if system in systems]
            rows = [
                [label, *(f"{row[s]:.3g}" if s in row else "" for s in vigils)]
                for label, row in ratios.items()
            ]
            parts.append(_table(["Ratio of medians", *vigils], rows))
        notes = dict.fromkeys(
            f"- {system}, {measure}: {figure.note}"
            for measure, runs in self.figures.items()
            for system, figures in runs.items()
            for figure in figures
            if figure.note
        )
        parts.append("\n".join([*notes, *(f"- FAILED: {failure}" for failure in self.failures)]))
        return "\n\n".join(parts).strip()

    def json(self) -> bytes:
        whole = {
            "command": self.command,
            "machine": machine(),
            "figures": self.figures,
            "ratios": self.ratios(),
            "failures": self.failures,
        }
        return msgspec.json.format(msgspec.json.encode(whole))

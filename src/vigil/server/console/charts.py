"""The geometry of the charts. Both axes run from 0 to 100, and the page stretches them."""

from dataclasses import dataclass
from datetime import UTC, datetime

from vigil.gate.agents import AgentDetail
from vigil.gate.score import Score
from vigil.server.console.rendering import instant
from vigil.times import DAY, MINUTE, SECOND

_CURVE_POINTS = 120


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    kind: str


@dataclass(frozen=True)
class ScoreChart:
    line: str
    dots: list[Dot]
    ticks: list[str]


def score_chart(agent: AgentDetail, now: int) -> ScoreChart:
    """The dots are recorded scores; between them, the line recovers as the score does."""
    marks = agent.entries[::-1]
    times = [min(now, instant(mark.created_at)) for mark in marks]
    start = now - max(10 * MINUTE, (now - min(times, default=now)) * 21 // 20)

    def place(time: int, bii: float) -> tuple[float, float]:
        return round(100 * (time - start) / (now - start), 2), round(100 - 100 * bii, 2)

    score, dots = Score(), []
    points = [] if marks else [place(start, agent.bii)]
    for mark, time, until in zip(marks, times, [*times[1:], now], strict=False):
        before = score
        score = _after(score, mark.kind, time)
        # Not zero where the list lacks older entries that still count.
        error = mark.bii - score.bii(time)
        if not points and not error:
            points += [place(start, before.bii(time)), place(time, before.bii(time))]
        dots.append(Dot(*place(time, mark.bii), mark.kind))
        for moment in [*range(time, until, (now - start) // _CURVE_POINTS), until]:
            points.append(place(moment, min(1, max(0, score.bii(moment) + error))))
    points.append(place(now, agent.bii))
    return ScoreChart(" ".join(f"{x},{y}" for x, y in points), dots, _ticks(start, now))


def _after(score: Score, kind: str, time: int) -> Score:
    if kind in ("alert", "deny"):
        return score.after_alert(time)
    if kind == "rejection":
        return score.after_rejection(time)
    return Score() if kind == "restore" else score


def _ticks(start: int, end: int) -> list[str]:
    pattern = "%H:%M" if end - start <= DAY else "%d %b %H:%M"
    first, middle = (
        datetime.fromtimestamp(time / SECOND, UTC).strftime(pattern)
        for time in (start, (start + end) // 2)
    )
    return [f"{first} UTC", middle, "now"]

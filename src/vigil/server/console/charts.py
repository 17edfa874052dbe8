"""The geometry of the charts. The page draws each in a square of 100, which it stretches."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

from vigil.gate.agents.views import AgentDetail
from vigil.gate.records.score import Score
from vigil.server.console.rendering import instant
from vigil.times import DAY, MINUTE, SECOND
from vigil.webhooks.outbox.stats import Period, WebhookStats

_CURVE_POINTS = 120
_MOST_BARS = 48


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


@dataclass(frozen=True)
class Bar:
    """The attempts of a stretch of time."""

    start: str
    delivered: int
    failed: int
    mean_ms: float


@dataclass(frozen=True)
class ResultsChart:
    bars: list[Bar]
    total: Bar
    top_count: int
    top_ms: int
    ticks: list[str]


def results_chart(stats: WebhookStats, now: int) -> ResultsChart:
    periods, step = stats.periods, math.ceil(len(stats.periods) / _MOST_BARS)
    bars = [_merged(periods[first : first + step]) for first in range(0, len(periods), step)]
    return ResultsChart(
        bars,
        _merged(periods),
        _round_top(max(bar.delivered + bar.failed for bar in bars)),
        _round_top(max(bar.mean_ms for bar in bars)),
        _ticks(instant(periods[0].start), now),
    )


def score_chart(agent: AgentDetail, now: int) -> ScoreChart:
    """The dots are recorded scores; between them, the line recovers as the score does."""
    changes = agent.entries[::-1]
    times = [min(now, instant(change.created_at)) for change in changes]
    start = now - max(10 * MINUTE, (now - min(times, default=now)) * 21 // 20)

    def place(time: int, bii: float) -> tuple[float, float]:
        return round(100 * (time - start) / (now - start), 2), round(100 - 100 * bii, 2)

    score, dots = Score(), []
    points = [] if changes else [place(start, agent.bii)]
    for change, time, until in zip(changes, times, [*times[1:], now], strict=False):
        before = score
        score = _after(score, change.kind, time)
        # This is not zero when older entries, which the list lacks, still affect the score.
        error = change.bii - score.bii(time)
        if not points and not error:
            points += [place(start, before.bii(time)), place(time, before.bii(time))]
        dots.append(Dot(*place(time, change.bii), change.kind))
        for moment in [*range(time, until, (now - start) // _CURVE_POINTS), until]:
            points.append(place(moment, min(1, max(0, score.bii(moment) + error))))
    points.append(place(now, agent.bii))
    return ScoreChart(" ".join(f"{x},{y}" for x, y in points), dots, _ticks(start, now))


def _merged(periods: list[Period]) -> Bar:
    delivered = sum(period.delivered for period in periods)
    failed = sum(period.failed for period in periods)
    spent = sum((each.mean_duration_ms or 0) * (each.delivered + each.failed) for each in periods)
    return Bar(periods[0].start, delivered, failed, spent / max(1, delivered + failed))


def _round_top(highest: float) -> int:
    """An axis's end whose half is a round number too."""
    unit: int = 10 ** int(math.log10(max(1, highest)))
    return next(unit * times for times in (2, 4, 6, 8, 10) if unit * times >= highest)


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

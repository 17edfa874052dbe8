"""BII: a summary of an agent's recent record, from 1 (clean) to 0. Passes earn nothing back."""

from msgspec import Struct

from vigil.times import DAY, HOUR

_ALERT, _ALERT_HALF_LIFE, _MOST_FOR_ALERTS = 0.05, HOUR, 0.3
_REJECTION, _REJECTION_HALF_LIFE = 0.25, DAY


class Score(Struct, frozen=True, gc=False):
    alerts: float = 0.0
    rejections: float = 0.0
    at: int = 0

    def bii(self, now: int) -> float:
        if not (self.alerts or self.rejections):
            return 1.0
        score = self._decayed(now)
        return round(max(0.0, 1 - min(_MOST_FOR_ALERTS, score.alerts) - score.rejections), 2)

    def after_alert(self, now: int) -> "Score":
        score = self._decayed(now)
        return Score(score.alerts + _ALERT, score.rejections, now)

    def after_rejection(self, now: int) -> "Score":
        score = self._decayed(now)
        return Score(score.alerts, score.rejections + _REJECTION, now)

    def _decayed(self, now: int) -> "Score":
        elapsed = max(0, now - self.at)
        return Score(
            _halved(self.alerts, elapsed / _ALERT_HALF_LIFE),
            _halved(self.rejections, elapsed / _REJECTION_HALF_LIFE),
            now,
        )


def _halved(amount: float, times: float) -> float:
    left: float = amount * 0.5**times
    return left if left > 1e-9 else 0.0

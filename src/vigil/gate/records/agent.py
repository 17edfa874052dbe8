"""An agent's state, as the table `agents` stores it."""

from msgspec import Struct

from vigil.gate.records.score import Score


class Agent(Struct):
    id: str
    first_action_id: int | None = None  # This is None until it has acted, and so been stored.
    alerts: float = 0.0
    rejections: float = 0.0
    scored_at: int = 0
    open_holds: int = 0
    collapses: int = 0
    collapsed_at: int | None = None

    @property
    def score(self) -> Score:
        return Score(self.alerts, self.rejections, self.scored_at)

    @score.setter
    def score(self, score: Score) -> None:
        self.alerts, self.rejections, self.scored_at = score.alerts, score.rejections, score.at

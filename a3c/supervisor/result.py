"""How a launch ended."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from a3c.wording import score_text

_ENDINGS = {"steps": "finished", "time_limit": "reached the time limit", "target_score": "reached the target score"}


@dataclass(frozen=True, kw_only=True)
class Result:
    run_dir: Path
    stopped: str  # "steps", "time_limit", "target_score", "on_report" or a signal's name
    steps: int
    seconds: float
    cpu_seconds: float
    episodes: int
    score: float | None  # the mean of the last 100 training episodes
    best_evaluation: float | None  # the mean score of best.pt
    best_cost: float | None = None  # its mean cost, if the task reports one

    def __str__(self) -> str:
        ending = _ENDINGS.get(self.stopped, f"stopped by {self.stopped}")
        scores = {"training score": self.score, "best evaluation": self.best_evaluation, "its cost": self.best_cost}
        listed = "".join(f", {name} {score_text(score)}" for name, score in scores.items() if score is not None)
        return (
            f"{self.run_dir}: {ending} after {self.steps:,} steps in {timedelta(seconds=round(self.seconds))}{listed}"
        )

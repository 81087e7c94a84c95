"""Judge from a run's scores whether it has learnt anything."""

import itertools
import math
import statistics
from collections.abc import Sequence

from a3c.config import Settings
from a3c.store.files import read_rows
from a3c.supervisor.launch import Launch
from a3c.trainers.registry import defaults_of
from a3c.wording import score_text

LEAST_STEPS = 50_000
_PATIENCE = 0.2  # of the recipe's own steps, by when it has moved every task that it is known to learn
_MOST_EPISODES, _LEAST_EPISODES = 50, 5  # in each of the two groups that are compared
_STANDARD_ERRORS = 2


class Stagnation:
    """An untrained policy plays at random, so a run's first episodes give random play's level at no cost."""

    def __init__(self, launch: Launch) -> None:
        config, progress = launch.config, launch.progress
        self._config = config
        self._progress = progress
        usual_steps = defaults_of(config.trainer, config.recipe)["steps"]
        self._due = max(LEAST_STEPS, min(_PATIENCE * usual_steps, config.steps))
        wanted = min(progress.episodes, _MOST_EPISODES)
        rows = list(itertools.islice(read_rows(launch.folder.files / "episodes.jsonl"), wanted))
        self._first = [row["score"] for row in rows if row.get("score") is not None]
        # A warm start never played at random, and a log of means has lost the spread of the episodes that did.
        has_means = any("episodes" in row for row in rows)
        self._knows_random_play = not (config.init_from or has_means) and len(self._first) == wanted
        self._knows_random_play &= not launch.sample.spec.versus  # in self-play, the rival learns just as fast
        self._goes_by_cost = launch.goes_by_cost

    def add_episode(self, score: float | None) -> None:
        if score is not None and len(self._first) < _MOST_EPISODES:
            self._first.append(score)

    def warning(self) -> str | None:
        steps, episodes = self._progress.steps, self._progress.episodes
        if steps < self._due:
            return None
        if not episodes:
            return (
                f"no episode has ended in {steps:,} steps, so there is no score; if the task has no end of its own, "
                "give it one with --wrappers 'gymnasium.wrappers:TimeLimit(max_episode_steps=1000)'"
            )
        count = min(len(self._progress.recent_scores) // 2, _MOST_EPISODES)
        if count < _LEAST_EPISODES or not self._knows_random_play or self._goes_by_cost:
            return None
        first, last = self._first[:count], self._progress.recent_scores[-count:]
        if has_improved(first=first, last=last):
            return None
        if len({*first, *last}) == 1:
            symptom = f"the first {count} episodes and the last {count} all scored {score_text(last[0])}"
        else:
            symptom = (
                f"the last {count} episodes average {score_text(statistics.fmean(last))}, and the first {count}, "
                f"which were close to random play, {score_text(statistics.fmean(first))}"
            )
        return f"the run is not learning after {steps:,} steps: {symptom}; {_remedies(self._config)}"


def has_improved(*, first: Sequence[float], last: Sequence[float]) -> bool:
    """Whether the mean has risen by more than chance explains."""
    standard_error = math.sqrt(sum(statistics.variance(scores) / len(scores) for scores in (first, last)))
    return statistics.fmean(last) - statistics.fmean(first) > _STANDARD_ERRORS * standard_error


def _remedies(config: Settings) -> str:
    exploring = {
        "entropy_weight": "a higher --entropy-weight",
        "epsilon_steps": "more --epsilon-steps",
        "target_entropy": "a higher --target-entropy",
    }
    changes = ["a reward for getting nearer to the goal (--train-wrappers)"]
    changes += [remedy for name, remedy in exploring.items() if name in config.declared]
    return f"go on with more --steps, or start again with {', '.join(changes)} or another --lr"

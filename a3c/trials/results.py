"""What a sweep's trials came to, as rows. Raw scores are compared only within a task."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from a3c.config import Settings
from a3c.config.settings import TASK_VARIANTS
from a3c.store.files import Row
from a3c.trials.atari_scores import has_baselines, human_normalised
from a3c.trials.design import Design, Trial
from a3c.trials.running import final_evaluation, last_progress, why_no_score
from a3c.trials.statistics import bootstrap_interval, interquartile_mean
from envs.atari.names import AtariProtocol, atari_protocol

Key = TypeVar("Key")


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    task: str
    game: str | None  # if its scores are those of a standard Atari game
    sticky: bool
    point: dict[str, Any]  # of the grids
    evaluation: Row  # of its final weights; empty if there is none
    progress: Row
    note: str
    measure: str = "score"  # what its task's trials are ranked by: "score" or "cost"

    @property
    def group(self) -> str:
        return _label(self.point) or "all"

    @property
    def method(self) -> str:
        """The group, whatever its task."""
        return _label({name: value for name, value in self.point.items() if name != "env"}) or "this sweep"

    @property
    def score(self) -> float | None:
        return self.evaluation.get("mean")

    @property
    def result(self) -> float | None:
        """Its score or its cost, whichever it is ranked by."""
        return self.evaluation.get("cost") if self.measure == "cost" else self.score


def read_outcomes(folder: Path, design: Design) -> list[Outcome]:
    outcomes = [_outcome(folder / trial.name, trial, design) for trial in design.trials]
    measures = {task: _measure(members) for task, members in grouped(outcomes, lambda outcome: outcome.task).items()}
    return [replace(outcome, measure=measures[outcome.task]) for outcome in outcomes]


def _outcome(folder: Path, trial: Trial, design: Design) -> Outcome:
    settings = design.settings | trial.varied
    env = settings.get("env", Settings.declared["env"].default)
    protocol = _standard_protocol(env, settings)
    point = {name: value for name, value in trial.varied.items() if name not in design.drawn}
    alterations = {name: value for name, value in point.items() if name in TASK_VARIANTS}
    evaluation = final_evaluation(folder)
    return Outcome(
        trial=trial,
        task=f"{env}, {_label(alterations)}" if alterations else env,
        game=protocol.game if protocol and has_baselines(protocol.game) else None,
        sticky=bool(protocol and protocol.sticky_actions),
        point=point,
        evaluation=evaluation or {},
        progress=last_progress(folder),
        note="" if evaluation else why_no_score(folder),
    )


def _standard_protocol(env: str, settings: Mapping[str, Any]) -> AtariProtocol | None:
    """Return the game's protocol, unless the trial departs from the one that the baselines were measured under."""
    has_keywords = any(settings.get(name, "{}") != "{}" for name in ("env_kwargs", "reset_options"))
    if has_keywords or settings.get("wrappers") or not (protocol := atari_protocol(env)):
        return None
    usual = {"noop_max": protocol.noop_max, "max_frames": protocol.max_frames}
    return protocol if all(settings.get(name, value) == value for name, value in usual.items()) else None


def _measure(outcomes: Iterable[Outcome]) -> str:
    """If one trial on a task minimised its cost, all are ranked by it, whatever their algorithms."""
    evaluations = [outcome.evaluation for outcome in outcomes if outcome.evaluation]
    wanted = any(evaluation.get("ranked_by") == "cost" for evaluation in evaluations)
    return "cost" if wanted and all("cost" in evaluation for evaluation in evaluations) else "score"


def grouped(outcomes: Iterable[Outcome], key: Callable[[Outcome], Key]) -> dict[Key, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return groups


def scores_of(outcomes: Iterable[Outcome]) -> list[float]:
    return [outcome.score for outcome in outcomes if outcome.score is not None]


def results_of(outcomes: Iterable[Outcome]) -> list[float]:
    return [outcome.result for outcome in outcomes if outcome.result is not None]


def trial_rows(outcomes: Sequence[Outcome]) -> list[Row]:
    """One task's trials, the best first."""
    has_costs, measure = any("cost" in outcome.evaluation for outcome in outcomes), outcomes[0].measure
    rows = []
    for outcome in outcomes:
        trial = outcome.trial
        row: Row = {"trial": trial.name, "seed": trial.seed, **trial.varied, "score": outcome.score}
        row |= {"cost": outcome.evaluation.get("cost")} if has_costs else {}
        row["note"] = outcome.note
        row["steps_taken" if "steps" in trial.varied else "steps"] = outcome.progress.get("steps")
        row["seconds"] = outcome.progress.get("seconds")
        rows.append(row | _normalised(outcome.game, outcome.score))
    return best_first(rows, measure, measure)


def summary_rows(outcomes: Sequence[Outcome]) -> list[Row]:
    """One task's groups, the best first."""
    rows = []
    for label, members in grouped(outcomes, lambda outcome: outcome.group).items():
        scores = results_of(members)
        row: Row = {"group": label, "trials": len(scores), "missing": len(members) - len(scores)}
        row |= {"of": "cost"} if members[0].measure == "cost" else {}
        row |= dict.fromkeys(("median", "iqm", "low", "high"))
        if scores:
            row |= {"median": float(np.median(scores)), "iqm": float(interquartile_mean(np.array(scores)))}
        if len(scores) > 1:
            row["low"], row["high"] = bootstrap_interval(scores)
        rows.append(row | _normalised(members[0].game, row["iqm"]))
    return best_first(rows, "iqm", outcomes[0].measure)


def _normalised(game: str | None, score: float | None) -> Row:
    return {"human_normalised": None if score is None else human_normalised(game, score)} if game else {}


def best_first(rows: Iterable[Row], column: str, measure: str = "score") -> list[Row]:
    sign = 1 if measure == "cost" else -1
    return sorted(rows, key=lambda row: np.inf if row[column] is None else sign * row[column])


def _label(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in point.items())

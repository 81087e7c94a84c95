"""What a sweep's trials came to, as rows. Raw scores are compared only within a task."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from a3c.config import Settings
from a3c.config.settings import TASK_VARIANTS
from a3c.store.files import Row
from a3c.trials.atari_scores import HUMAN_STARTS, atari_5, has_baselines, human_normalised, published
from a3c.trials.design import Design, Trial
from a3c.trials.running import final_evaluation, last_progress, why_no_score
from a3c.trials.statistics import bootstrap_interval, interquartile_mean, stratified_intervals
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
        return _label(self.point)

    @property
    def method(self) -> str:
        """The group, whatever its task."""
        return _label({name: value for name, value in self.point.items() if name != "env"})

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
    return _best_first(rows, measure, measure)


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
    return _best_first(rows, "iqm", outcomes[0].measure)


def atari_rows(outcomes: Sequence[Outcome]) -> list[Row]:
    """Human-normalised scores over all of the sweep's games: each method's, then those published for the same games."""
    on_games = [outcome for outcome in outcomes if outcome.game]
    games = sorted({str(outcome.game) for outcome in on_games})
    if not games:
        return []
    ours = []
    for (method, sticky), members in grouped(on_games, lambda outcome: (outcome.method, outcome.sticky)).items():
        scores = {game: scores_of(member for member in members if member.game == game) for game in games}
        ours.append(_across_games(method, "final weights; no-op starts" + "; sticky actions" * sticky, scores))
    theirs = [
        _across_games(agent, protocol, {game: [scores[game]] if game in scores else [] for game in games})
        for agent, protocol, scores in published()
    ]
    return _best_first(ours, "iqm") + _best_first(theirs, "iqm")


def _across_games(agent: str, protocol: str, scores: Mapping[str, list[float]]) -> Row:
    """A row that lacks a game has no summary, since it could not be compared with the others."""
    row: Row = {"agent": agent}
    row |= dict.fromkeys(("median", "median_low", "median_high", "iqm", "iqm_low", "iqm_high", "atari_5"))
    if all(scores.values()):
        normalised = partial(human_normalised, human_starts=protocol == HUMAN_STARTS)
        runs = {game: [normalised(game, score) for score in raw] for game, raw in scores.items()}
        means = {game: float(np.mean(each)) for game, each in runs.items()}
        row["median"] = float(np.median(list(means.values())))
        row["iqm"] = float(interquartile_mean(np.concatenate(list(runs.values()))))
        row["atari_5"] = atari_5(means)
        if all(len(each) > 1 for each in runs.values()):
            median, iqm = stratified_intervals(list(runs.values()))
            row["median_low"], row["median_high"] = median
            row["iqm_low"], row["iqm_high"] = iqm
    row |= {game: float(np.mean(raw)) if raw else None for game, raw in scores.items()}
    return row | {"protocol": protocol}


def _normalised(game: str | None, score: float | None) -> Row:
    return {"human_normalised": None if score is None else human_normalised(game, score)} if game else {}


def _best_first(rows: Iterable[Row], column: str, measure: str = "score") -> list[Row]:
    sign = 1 if measure == "cost" else -1
    return sorted(rows, key=lambda row: np.inf if row[column] is None else sign * row[column])


def _label(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in point.items()) or "all"

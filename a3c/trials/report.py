"""A sweep's results as text, tables and a picture."""

import importlib.util
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from a3c.store.files import Row, replace_file
from a3c.tables import csv_bytes, table
from a3c.trials.atari import atari_rows, entrants
from a3c.trials.design import Design
from a3c.trials.results import (
    Outcome,
    grouped,
    read_outcomes,
    results_of,
    scores_of,
    summary_rows,
    trial_rows,
)
from a3c.trials.statistics import best_tenth
from a3c.wording import score_text

_ON_INTERVALS = (
    "iqm is the interquartile mean; low and high bound its 95% bootstrap interval, too narrowly below 10 trials."
)
_ON_THE_BEST = (
    "The mean of the best tenth is the A3C paper's measure "
    '("best 5 of 50"), and it is optimistic: the scores that chose them are the scores reported.'
)
_ON_ATARI = (
    "Over the Atari games that have a score: median, iqm (the interquartile mean) and atari_5 are human-normalised, so "
    "random play is 0 and a human 100, and each game's row has raw means.\n"
    "The 95% intervals come from resampling each game's trials, or the games where each has one. Published "
    "results follow the sweep's own; their budgets and protocols differ, and those from human starts are normalised by "
    "random play and a human from such starts."
)
FILES = ("trials.csv", "summary.csv", "atari.csv", "report.txt", "report.png", "atari.png")


class Report:
    def __init__(self, folder: Path, design: Design) -> None:
        self._folder = folder
        self._design = design
        outcomes = read_outcomes(folder, design)
        self._tasks = grouped(outcomes, lambda outcome: outcome.task)
        self._entrants = entrants(outcomes)
        self._atari = atari_rows(*self._entrants)
        self._has_scores = bool(scores_of(outcomes))
        self._can_draw = bool(importlib.util.find_spec("matplotlib"))
        self.is_complete = len(scores_of(outcomes)) == len(outcomes)
        self.text = "\n\n".join(self._paragraphs())

    def write(self) -> None:
        tasks = self._tasks.values()
        files = {
            "trials.csv": csv_bytes([row for outcomes in tasks for row in trial_rows(outcomes)]),
            "summary.csv": csv_bytes([row for outcomes in tasks for row in summary_rows(outcomes)]),
            "report.txt": f"{self.text}\n".encode(),
        }
        if self._atari:
            files["atari.csv"] = csv_bytes(self._atari)
        if self._has_scores and self._can_draw:
            from a3c.trials.picture import draw, draw_games

            files["report.png"] = draw(self._tasks, self._design.drawn)
            if self._atari:
                files["atari.png"] = draw_games(*self._entrants)
        for name, content in files.items():
            replace_file(self._folder / name, content)

    def _paragraphs(self) -> list[str]:
        paragraphs = ["Each score is the evaluation of a trial's final weights."]
        if len(self._tasks) == len(self._design.trials) > 1:  # no task has trials to rank or to summarise
            paragraphs.append(_table([row for outcomes in self._tasks.values() for row in trial_rows(outcomes)]))
        else:
            for task, outcomes in self._tasks.items():
                paragraphs += [f"== {task} =="] if len(self._tasks) > 1 else []
                paragraphs += _task_paragraphs(outcomes)
            paragraphs.append(f"{_ON_INTERVALS}\n{_ON_THE_BEST}" if self._has_scores else _ON_INTERVALS)
        if self._atari:
            paragraphs += [_ON_ATARI, *_atari_tables(self._atari, games=self._entrants[0][0].scores)]
        if self._has_scores and not self._can_draw:
            paragraphs.append("There is no report.png, since the extra `plot` is not installed.")
        return paragraphs


def _task_paragraphs(outcomes: Sequence[Outcome]) -> list[str]:
    by_cost = outcomes[0].measure == "cost"
    paragraphs = ["These trials are ranked and summarised by their cost, the lowest first."] if by_cost else []
    paragraphs += [_table(trial_rows(outcomes)), _table(summary_rows(outcomes))]
    if results := results_of(outcomes):
        best = best_tenth(results, lowest=by_cost)
        paragraphs.append(f"The best {len(best)} of {len(results)} average {score_text(float(np.mean(best)))}.")
    return paragraphs


def _atari_tables(rows: Sequence[Row], games: Collection[str]) -> list[str]:
    """The games get a table of their own, with a row for each, since there may be 57."""
    summaries = [{name: value for name, value in row.items() if name not in games} for row in rows]
    by_game = [{"game": game} | {f"{n}": row[game] for n, row in enumerate(rows, start=1)} for game in games]
    return [_table([{"": n} | row for n, row in enumerate(summaries, start=1)]), _table(by_game)]


def _table(rows: Sequence[Row]) -> str:
    columns = sorted({name: None for row in rows for name in row}, key=lambda name: name == "note")
    return table([{name: _shown(row.get(name)) for name in columns} for row in rows])


def _shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.5g}"
    return str(value)

"""Curves from run folders, and from the table of published ones."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config.files import read_settings
from a3c.errors import BadInput
from a3c.store.files import read_rows
from envs import atari_protocol

AXES = {"steps": ("steps", 1), "hours": ("seconds", 3600), "core-hours": ("cpu_seconds", 3600)}


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: dict[str, Any]
    x: np.ndarray
    scores: np.ndarray

    @property
    def task(self) -> str:
        protocol = atari_protocol(self.settings["env"])
        return protocol.game + " (sticky actions)" * bool(protocol.sticky_actions) if protocol else self.settings["env"]


@dataclass(frozen=True, kw_only=True)
class Band:
    """Runs side by side, as far as the shortest goes: past it the mean would jump."""

    label: str
    runs: int
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def find_runs(paths: Sequence[str]) -> list[Path]:
    """Each path is a run's folder, or has run folders somewhere below it."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not (found := sorted(file.parent for file in Path(path).expanduser().glob("**/progress.jsonl"))):
            raise BadInput(f"there is no run in {path}: it holds no progress.jsonl")
        folders |= {folder.resolve(): folder for folder in found}
    return list(folders.values())


def read_run(folder: Path, axis: str, score: str) -> Run | None:
    """Return None if the run has no such score yet."""
    (key, unit), progress = AXES[axis], list(read_rows(folder / "progress.jsonl"))
    if score == "training":
        points = [(row[key], row["score"]) for row in progress if row["score"] is not None]
    else:  # an evaluation stands at the moment of its snapshot
        steps, costs = ([0, *(row[name] for row in progress)] for name in ("steps", key))
        rows = list(read_rows(folder / "evals.jsonl"))
        points = [(r["steps"] if key == "steps" else np.interp(r["steps"], steps, costs), r["mean"]) for r in rows]
    if not points:
        return None
    x, scores = np.array(points).T
    return Run(folder, read_settings(str(folder / "config.toml")), x / unit, scores)


def combine(runs: Sequence[Run], group_by: Sequence[str], smooth: int) -> list[Band]:
    groups = defaultdict(list)
    for run in runs:
        groups[", ".join(f"{name} {run.settings.get(name)}" for name in group_by) or run.task].append(run)
    return [_band(label, members, smooth) for label, members in groups.items()]


def published(task: str) -> dict[str, np.ndarray]:
    """Return each source's (steps, score) rows."""
    curves = defaultdict(list)
    with (Path(__file__).parent / "published.csv").open() as table:
        for row in csv.DictReader(table):
            if row["game"] == task:
                curves[row["source"]].append((float(row["steps"]), float(row["score"])))
    return {source: np.array(points) for source, points in curves.items()}


def _band(label: str, runs: Sequence[Run], smooth: int) -> Band:
    x = np.unique(np.concatenate([run.x for run in runs]))
    x = x[(x >= max(run.x[0] for run in runs)) & (x <= min(run.x[-1] for run in runs))]
    if not len(x):
        raise BadInput(f"the runs of {label} cover no common stretch: plot them apart, with --group-by seed")
    scores = np.array([np.interp(x, run.x, _trailing_mean(run.scores, smooth)) for run in runs])
    return Band(label=label, runs=len(runs), x=x, mean=scores.mean(0), low=scores.min(0), high=scores.max(0))


def _trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    return np.convolve(values, np.ones(window))[: len(values)] / np.arange(1, len(values) + 1).clip(max=window)

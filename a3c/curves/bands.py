"""Decide which runs are repeats of one experiment, and combine those into a band."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from a3c.config.settings import Evaluation, Upkeep
from a3c.curves.reading import Run
from a3c.errors import BadInput

_MOST_NAMES = 3
_CHANGE_ONLY_THE_SPEED = ("engine", "emulator", "learner_device", "pin")
_NO_PART_OF_A_METHOD = ("env", "seed", "time_limit", "time_budget", "target_score")


@dataclass(frozen=True, kw_only=True)
class Band:
    """Runs side by side, as far as the shortest goes: past it the mean would jump."""

    label: str
    method: str  # the label without the task; empty if nothing else tells the bands apart
    task: str
    names: list[str]  # of its runs' folders
    seeds: int
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def runs(self) -> int:
        return len(self.names)

    @property
    def named_members(self) -> str:
        if self.runs == 1:
            return self.names[0]
        names = self.names if self.runs <= _MOST_NAMES else [self.names[0], "...", self.names[-1]]
        return f"{self.members}: {', '.join(names)}"

    @property
    def members(self) -> str:
        seeds = f"{self.seeds} seed{'s' * (self.seeds > 1)}"
        return seeds if self.seeds == self.runs else f"{self.runs} runs of {seeds}"


def differing_settings(runs: Sequence[Run], axis: str) -> list[str]:
    """Return the settings that can shape a curve and that differ within a task, less those that follow the recipe."""

    def differs(name: str, within: Callable[[Run], object]) -> bool:
        having = [run for run in runs if name in run.settings]
        return len({(within(run), run.shown(name)) for run in having}) > len(set(map(within, having)))

    def tells_apart(name: str) -> bool:
        if name in ("recipe", "algorithm") or any(name in run.named for run in runs):
            return differs(name, lambda run: run.task)
        return differs(name, lambda run: (run.task, run.settings["recipe"], run.settings["algorithm"]))

    names = dict.fromkeys(name for run in runs for name in run.settings)
    return [name for name in names if _shapes_a_curve(name, axis) and tells_apart(name)]


def combine(runs: Sequence[Run], group_by: Sequence[str], smooth: int, warn: Callable[[str], None]) -> list[Band]:
    """Different tasks never share a band."""
    several_tasks = len({run.task for run in runs}) > 1
    bands = defaultdict(list)
    for run in runs:
        names = (name for name in group_by if name != "env" and name in run.settings)  # its algorithm may lack one
        bands[run.task, ", ".join(f"{name} {run.shown(name)}" for name in names)].append(run)
    combined = []
    for (task, method), members in bands.items():
        named_task = f"env {members[0].settings['env']}" if several_tasks or "env" in group_by else ""
        label = ", ".join(filter(None, (named_task, method))) or task
        for mark, repeats in _experiments(_without_copies(members, warn)).items():
            label_here, method_here = (", ".join(filter(None, (words, mark))) for words in (label, method))
            combined.append(_band(label_here, method_here, repeats, smooth))
    return combined


def _experiments(runs: Sequence[Run]) -> dict[str, Sequence[Run]]:
    """Split runs of equal settings by what settings cannot show. Each part comes under words that tell it apart."""
    if any(run.has_functions for run in runs) and len({run.settings["seed"] for run in runs}) < len(runs):
        return {str(run.folder): [run] for run in runs}  # one seed twice: it was the code that changed
    meanings = {run.registration for run in runs}
    if len(meanings - {""}) > 1:
        return {meaning: [run for run in runs if run.registration == meaning] for meaning in sorted(meanings)}
    return {"": runs}


def _shapes_a_curve(name: str, axis: str) -> bool:
    if name in Evaluation.declared:
        return not Evaluation.declared[name].free
    if name in _CHANGE_ONLY_THE_SPEED:
        return axis != "steps"
    return name not in (*Upkeep.declared, *_NO_PART_OF_A_METHOD)


def _without_copies(runs: Sequence[Run], warn: Callable[[str], None]) -> list[Run]:
    """Of a run and its copies, keep the one that went furthest."""
    kept: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: -run.x[-1]):
        original = kept.setdefault(run.origin, run)
        if original is not run:
            warn(f"left out {run.folder}: it and {original.folder} are copies of one run")
    return list(kept.values())


def _band(label: str, method: str, runs: Sequence[Run], smooth: int) -> Band:
    x = np.unique(np.concatenate([run.x for run in runs]))
    x = x[(x >= max(run.x[0] for run in runs)) & (x <= min(run.x[-1] for run in runs))]
    if not len(x):
        raise BadInput(f"the runs of {label} cover no common stretch: plot them apart, with --group-by seed")
    scores = np.array([np.interp(x, run.x, _trailing_mean(run.scores, smooth)) for run in runs])
    return Band(
        label=label,
        method=method,
        task=runs[0].task,
        names=sorted(run.name for run in runs),
        seeds=len({run.settings.get("seed") for run in runs}),
        x=x,
        mean=scores.mean(0),
        low=scores.min(0),
        high=scores.max(0),
    )


def _trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    return np.convolve(values, np.ones(window))[: len(values)] / np.arange(1, len(values) + 1).clip(max=window)

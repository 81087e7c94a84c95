"""Summaries of a handful of scores (Agarwal et al. 2021)."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean along the last axis, without the lowest and the highest quarter, rounded down."""
    cut = scores.shape[-1] // 4
    return np.sort(scores)[..., cut : scores.shape[-1] - cut].mean(axis=-1)


def bootstrap_interval(scores: Sequence[float]) -> tuple[float, float]:
    """The 95% percentile interval of the interquartile mean. It is too narrow for fewer than about 10 scores."""
    resampled = np.random.default_rng(0).choice(scores, (RESAMPLES, len(scores)))
    return _middle(interquartile_mean(resampled))


def stratified_intervals(tasks: Sequence[Sequence[float]]) -> tuple[tuple[float, float], tuple[float, float]]:
    """Resample each task's scores apart, and return two 95% intervals.

    The first is for the median of the tasks' means, and the second for the interquartile mean of all the scores.
    """
    rng = np.random.default_rng(0)
    resampled = [rng.choice(scores, (RESAMPLES, len(scores))) for scores in tasks]
    medians = np.median([each.mean(axis=1) for each in resampled], axis=0)
    return _middle(medians), _middle(interquartile_mean(np.concatenate(resampled, axis=1)))


def intervals_over_tasks(scores: Sequence[float]) -> tuple[tuple[float, float], tuple[float, float]]:
    """The same two for one score on each task. They show how much the choice of tasks matters, and not the seed."""
    resampled = np.random.default_rng(0).choice(scores, (RESAMPLES, len(scores)))
    return _middle(np.median(resampled, axis=1)), _middle(interquartile_mean(resampled))


def _middle(estimates: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(estimates, [2.5, 97.5])
    return float(low), float(high)


def best_tenth(scores: Sequence[float], *, lowest: bool = False) -> list[float]:
    """The A3C paper's curves average the best 5 of 50 runs."""
    return sorted(scores, reverse=lowest)[-max(1, len(scores) // 10) :]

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
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5])
    return float(low), float(high)


def best_tenth(scores: Sequence[float]) -> list[float]:
    """The A3C paper's curves average the best 5 of 50 runs."""
    return sorted(scores)[-max(1, len(scores) // 10) :]

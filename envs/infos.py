"""The numbers that a task reports in `info` at an episode's end, and the cost of a step."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from envs.task import TaskError

MOST_KEYS = 200  # a task that makes up new keys must not fill the logs
_DEEPEST = 3


def numbers_in(info: Any, prefix: str = "") -> dict[str, float]:
    """Return its finite numbers and its booleans. Nested keys are joined by slashes."""
    numbers: dict[str, float] = {}
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if isinstance(value, Mapping) and prefix.count("/") < _DEEPEST:
            numbers |= numbers_in(value, f"{prefix}{key}/")
        elif isinstance(value, int | float | np.generic | np.ndarray):
            array = np.asarray(value)
            if array.size == 1 and array.dtype.kind in "biuf" and math.isfinite(array.item()):
                numbers[f"{prefix}{key}"] = float(array.item())
    return numbers


def numbers_with_cost(info: Any) -> dict[str, float]:
    """As `numbers_in`, but a cost that is no finite number is still a cost, and becomes NaN."""
    return ({"cost": math.nan} if isinstance(info, Mapping) and "cost" in info else {}) | numbers_in(info)


def cost_in(info: Any) -> float | None:
    """Return `info["cost"]`, or None if there is none."""
    if not isinstance(info, Mapping) or "cost" not in info:
        return None
    cost = np.asarray(info["cost"])
    if cost.size != 1 or cost.dtype.kind not in "biuf":
        raise TaskError(f'info["cost"] must be one number, not {info["cost"]!r:.80}')
    return float(cost.item())


def summed_cost(earlier: float | None, info: Any) -> float | None:
    """Add a step's cost to that of the steps before it. What is no number is left for LAC to refuse."""
    try:
        cost = cost_in(info)
    except TaskError:
        return None
    return earlier if cost is None else cost + (earlier or 0.0)


class Means:
    """The mean of each key, over the entries that have it."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}

    def add(self, numbers: Mapping[str, float]) -> None:
        for key, number in numbers.items():
            if key in self._sums or len(self._sums) < MOST_KEYS:
                sums = self._sums.setdefault(key, [0.0, 0])
                sums[0] += number
                sums[1] += 1

    def take(self) -> dict[str, float]:
        """Return the means, and start afresh."""
        means = {key: total / count for key, (total, count) in self._sums.items()}
        self._sums = {}
        return {key: mean for key, mean in means.items() if math.isfinite(mean)}

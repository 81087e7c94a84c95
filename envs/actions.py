"""Turn a policy's picks or controls into an action that is inside a Gymnasium space."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.task import Action, TaskError

WIDEST_RANGE = 1e9  # wider bounds, such as float32's largest number, stand for none


class Actions:
    """`choices`, `controls` and `bounds` are those of `TaskSpec`."""

    def __init__(self, space: spaces.Space) -> None:
        self.space: Any = space
        self.choices: tuple[int, ...] = ()
        self.controls = 0
        self.bounds: tuple[tuple[float, float], ...] = ()
        if isinstance(space, spaces.Discrete):
            self.choices, self._start = (int(space.n),), int(space.start)
        elif isinstance(space, spaces.MultiDiscrete):
            self.choices = tuple(space.nvec.ravel().tolist())
        elif isinstance(space, spaces.MultiBinary):
            self.choices = (2,) * math.prod(space.shape)
        elif isinstance(space, spaces.Box):
            self.controls = space.low.size
            self.low, self.high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
            ranges = list(zip(self.low.tolist(), self.high.tolist(), strict=True))
            spans = [_span(low, high) for low, high in ranges]
            self.bounds = tuple(_scaled_bounds(low, high) for low, high in ranges)
            self.centre, self.radius = np.reshape(spans, (-1, 2)).T
            self.whole = space.low.dtype.kind != "f"
            # Past these a cast would overflow, or a float64 could not tell neighbouring integers apart.
            largest = 2.0**53 if self.whole else float(np.finfo(space.low.dtype).max)
            self.low, self.high = self.low.clip(-largest), self.high.clip(None, largest)
        if not self.choices and not self.controls:
            raise TaskError(
                f"the action space {space} is not supported; Discrete, MultiDiscrete, MultiBinary and Box are"
            )

    def decode(self, action: Action) -> Any:
        space = self.space
        if self.controls:
            wanted = np.asarray(action) * self.radius + self.centre
            if math.isnan(wanted.sum()):
                wanted = np.where(np.isnan(wanted), self.centre, wanted)
            wanted = np.minimum(np.maximum(wanted.round() if self.whole else wanted, self.low), self.high)
            return wanted.astype(space.dtype).reshape(space.shape)
        if isinstance(space, spaces.Discrete):
            return self._start + action  # type: ignore[operator]
        return (np.reshape(action, space.shape) + getattr(space, "start", 0)).astype(space.dtype)

    def options_in(self, action: Any) -> np.ndarray:
        """Return the places in a mask of the options that a discrete action of the space picks."""
        picks = np.ravel(action).astype(np.int64) - np.ravel(getattr(self.space, "start", 0))
        return picks + np.cumsum([0, *self.choices[:-1]])

    def __str__(self) -> str:
        if not self.controls:
            return str(self.space)
        bounded = (self.high / 2 - self.low / 2 < WIDEST_RANGE / 2).all()
        return f"{self.space}, {'scaled and clipped to its bounds' if bounded else 'unscaled where it has no bounds'}"


def _scaled_bounds(low: float, high: float) -> tuple[float, float]:
    """Return the controls that land on the bounds."""
    if high - low < WIDEST_RANGE:
        return -1.0, 1.0
    centre, _ = _span(low, high)
    return max(low - centre, -WIDEST_RANGE), min(high - centre, WIDEST_RANGE)


def _span(low: float, high: float) -> tuple[float, float]:
    """Return where a control of 0 lands, and how far a control of 1 moves it."""
    if high - low < WIDEST_RANGE:
        return (low + high) / 2, (high - low) / 2
    return min(max(0.0, low + 1), high - 1), 1.0

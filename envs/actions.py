"""Turn a policy's picks and controls into an action that is inside a Gymnasium space."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envs.spaces import Path, categories, leaves_of, nest, part_of
from envs.task import Action, TaskError

WIDEST_RANGE = 1e9  # wider bounds, such as float32's largest number, stand for none


class Picks(NamedTuple):
    """One of the discrete spaces in an action space."""

    path: Path
    space: Any
    place: slice  # in a policy's action
    starts: np.ndarray  # the first value of each pick
    counts: tuple[int, ...]  # and its number of options

    def decode(self, picks: np.ndarray) -> np.ndarray:
        return picks.astype(np.int64, copy=False) + self.starts


class Controls:
    """One of the Boxes in an action space. A control of 0 lands on `centre`, and one of 1 a `radius` above it."""

    def __init__(self, path: Path, space: Any, first: int) -> None:
        self.path = path
        self.space = space
        self.place = slice(first, first + space.low.size)  # in a policy's action
        low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
        ranges = list(zip(low.tolist(), high.tolist(), strict=True))
        self.bounds = tuple(_scaled_bounds(*each) for each in ranges)
        self.centre, self.radius = np.reshape([_span(*each) for each in ranges], (-1, 2)).T
        self.whole = space.low.dtype.kind != "f"
        # Past these a cast would overflow, or a float64 could not tell neighbouring integers apart.
        largest = 2.0**53 if self.whole else float(np.finfo(space.low.dtype).max)
        self.low, self.high = low.clip(-largest), high.clip(None, largest)

    def decode(self, controls: np.ndarray) -> np.ndarray:
        wanted = controls * self.radius + self.centre
        if math.isnan(wanted.sum()):
            wanted = np.where(np.isnan(wanted), self.centre, wanted)
        return np.minimum(np.maximum(wanted.round() if self.whole else wanted, self.low), self.high)


class Actions:
    """A policy's action is all its picks and then all its controls, each in the order in which the space lists them.

    `choices`, `controls` and `bounds` are those of `TaskSpec`.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space: Any = space
        try:
            leaves = list(leaves_of(space))
        except TaskError:
            leaves = []
        self.picks: list[Picks] = []
        self.boxes: list[Controls] = []
        end = 0
        for path, leaf in sorted(leaves, key=lambda pair: isinstance(pair[1], spaces.Box)):
            size = math.prod(leaf.shape)
            if isinstance(leaf, spaces.Box):
                self.boxes.append(Controls(path, leaf, end))
            else:
                is_binary = isinstance(leaf, spaces.MultiBinary)
                starts, counts = (np.zeros(size, np.int64), np.full(size, 2)) if is_binary else categories(leaf)
                self.picks.append(Picks(path, leaf, slice(end, end + size), starts, tuple(counts.tolist())))
            end += size
        if not end:
            raise TaskError(
                f"the action space {space} is not supported; "
                "Discrete, MultiDiscrete, MultiBinary, Box, and Tuples and Dicts of them are"
            )
        parts: list[Picks | Controls] = [*self.picks, *self.boxes]
        self.parts = {part.path: part for part in parts}
        self.choices = tuple(count for part in self.picks for count in part.counts)
        self.bounds = tuple(bounds for part in self.boxes for bounds in part.bounds)
        self.controls = len(self.bounds)
        self._start = int(space.start) if isinstance(space, spaces.Discrete) else None

    def decode(self, action: Action) -> Any:
        if self._start is not None:
            return self._start + action  # type: ignore[operator]
        return self._decoded(np.ravel(action), ())

    def decode_batch(self, actions: np.ndarray) -> Any:
        """Return the actions of several rows as a vector environment takes them: an array for each simple space."""
        return self._decoded(actions.reshape(len(actions), -1), (len(actions),))

    def options_in(self, action: Any) -> np.ndarray:
        """Return the places in a mask of the options that an action of the space picks."""
        picks = [np.ravel(part_of(action, part.path)).astype(np.int64) - part.starts for part in self.picks]
        return np.concatenate(picks) + np.cumsum([0, *self.choices[:-1]])

    def names(self) -> tuple[str, ...]:
        """Return each part's path and size, such as "arm.torques (3)"; nothing if the space is a simple one."""
        return tuple(
            f"{'.'.join(map(str, path))} ({part.place.stop - part.place.start})"
            for path, part in self.parts.items()
            if path
        )

    def _decoded(self, actions: np.ndarray, rows: tuple[int, ...]) -> Any:
        def value_of(path: Path) -> Any:
            part = self.parts[path]
            values = part.decode(actions[..., part.place]).astype(part.space.dtype).reshape((*rows, *part.space.shape))
            return values.item() if not rows and isinstance(part.space, spaces.Discrete) else values

        return nest(self.space, value_of)

    def __str__(self) -> str:
        if not self.controls:
            return str(self.space)
        bounded = all(bounds == (-1, 1) for bounds in self.bounds)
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

"""One environment, reduced to what training needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

Action = int | Sequence[int] | Sequence[float]  # one pick; or several picks, then any controls


class TaskError(ValueError):
    """A task that does not exist or cannot be played. The message names the cause."""


class Outcome(NamedTuple):
    reward: float  # the task's own, unclipped
    terminated: bool  # the episode reached a final state
    truncated: bool  # it was cut short, so its last observation still has a value
    life_lost: bool


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """What a network must know of a task. Two are equal if the same network fits both."""

    shape: tuple[int, ...]  # of an observation: [size], or [height, width, channels]
    dtype: str  # "uint8" for an image of bytes, else "float32"
    choices: tuple[int, ...] = ()  # an action is one pick from each of these numbers of options,
    controls: int = 0  # and then this many real numbers, with -1 and 1 at the bounds
    frame_skip: int = 1
    stack: int = field(default=1, compare=False)  # above 1, the channels are the last frames, oldest first
    atari: bool = field(default=False, compare=False)
    on_console: bool = field(default=False, compare=False)  # a Gymnasium task that plays on the built-in console
    pipeline: str = field(default="", compare=False)  # from the raw environment to an observation, in words
    caveats: tuple[str, ...] = field(default=(), compare=False)  # what its user should be warned of
    inputs: tuple[str, ...] | None = field(default=None, compare=False)  # a Dict's or a Tuple's parts, as they lie
    masked: bool = field(default=False, compare=False)  # each observation comes with a mask of the legal actions
    bounds: tuple[tuple[float, float], ...] = field(default=(), compare=False)  # where each control is clipped
    outputs: tuple[str, ...] = field(default=(), compare=False)  # the parts of a Dict or a Tuple of actions
    vector: bool = field(default=False, compare=False)  # a worker's lanes are the rows of one vector environment
    rows: int = field(default=0, compare=False)  # of that, if the run cannot choose their number
    is_batch: bool = field(default=False, compare=False)  # whether a worker is to play many of them, as cheap vectors
    seats: int = field(default=1, compare=False)  # the lanes that one game of several agents takes
    game: str = field(default="", compare=False)  # for such a game, "turns" or "parallel"
    versus: bool = field(default=False, compare=False)  # whether its agents play against each other

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape of the part of an observation that is new at each step."""
        return self.shape[:-1] if self.stack > 1 else self.shape

    @property
    def action_shape(self) -> tuple[int, ...]:
        if self.controls:
            return (len(self.choices) + self.controls,)
        return (len(self.choices),) if len(self.choices) > 1 else ()

    @property
    def action_dtype(self) -> type:
        return np.float32 if self.controls else np.int64

    def newest_frame(self, observations: np.ndarray) -> np.ndarray:
        return observations[..., -1] if self.stack > 1 else observations

    def random_action(self, rng: np.random.Generator, mask: np.ndarray | None = None) -> Action:
        if mask is None:
            picks = rng.integers(self.choices).tolist() if self.choices else []
        else:
            picks = [
                rng.choice(np.flatnonzero(part)).item()
                for part in np.split(mask, np.cumsum(self.choices[:-1], dtype=int))
            ]
        if self.controls:
            return picks + rng.uniform(-1, 1, self.controls).tolist()
        return picks if len(picks) > 1 else picks[0]

    def mismatch(self, trained: "TaskSpec") -> str:
        """Say why a network that was trained on that task would misread this one; empty if it would not."""
        if trained.inputs is None:  # a checkpoint from before that field names the parts only in its pipeline
            before, now = _parts_in(trained.pipeline), _parts_in(self.pipeline)
            differ = len(before) > 1 and len(now) > 1 and before != now
        else:
            before, now = trained.inputs, self.inputs or ()
            differ = before != now
        if differ:
            had, has = (", ".join(names) or "none" for names in (before, now))
            return f"its observations had the keys {had}, in that order, but this task's have {has}"
        if trained.outputs != self.outputs:
            had, has = (", ".join(names) or "none" for names in (trained.outputs, self.outputs))
            return f"its actions had the keys {had}, in that order, but this task's have {has}"
        return ""

    def __str__(self) -> str:
        kinds = (" x ".join(map(str, self.choices)), f"{self.controls} continuous" if self.controls else "")
        actions = " and ".join(filter(None, kinds))
        skip = f", every {self.frame_skip} frames," if self.frame_skip > 1 else ""
        return f"{self.dtype} {list(self.shape)} observations{skip} and {actions} actions"


def _parts_in(pipeline: str) -> tuple[str, ...]:
    encoding = pipeline.partition("; actions")[0].rpartition(" > ")[2]
    return tuple(part.partition(" ")[0] for part in encoding.split(" + "))


class Task(Protocol):
    """One environment, reduced to what the hot loop needs."""

    spec: TaskSpec
    observation: np.ndarray  # rewritten by reset and step
    preprocess_seconds: float  # spent on observations so far

    def reset(self) -> float:
        """Start an episode. Return the reward collected before the first action."""

    def step(self, action: Action) -> Outcome: ...

    def close(self) -> None: ...

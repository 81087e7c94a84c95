"""The interface that an actor plays through."""

from typing import NamedTuple, Protocol

import numpy as np


class TaskError(ValueError):
    """A task that does not exist or cannot be played. The message names the cause."""


class Outcome(NamedTuple):
    reward: float  # the task's own, unclipped
    terminated: bool  # the episode reached a final state
    truncated: bool  # it was cut short, so its last observation still has a value
    life_lost: bool


class Task(Protocol):
    """One environment, reduced to what the hot loop needs."""

    action_count: int
    observation: np.ndarray  # uint8 [height, width, channels] or float32 [size]; rewritten by reset and step
    preprocess_seconds: float  # spent on observations so far

    def reset(self) -> float:
        """Start an episode. Return the reward collected before the first action."""

    def step(self, action: int) -> Outcome: ...

    def close(self) -> None: ...

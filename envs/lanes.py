"""Several copies of one task that step together. Training and evaluation both play through this interface."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from time import monotonic
from typing import Any, NamedTuple, Protocol

import numpy as np

from envs.task import Task, TaskSpec

_SLOW_CLOSE_SECONDS = 0.1


class Step(NamedTuple):
    """Where one step's results go: C-contiguous arrays that the caller owns, with a row for each lane."""

    observations: np.ndarray  # [lanes, *shape]; a lane whose episode has ended shows its last observation
    rewards: np.ndarray  # float64 [lanes]: the task's own, unclipped
    terminated: np.ndarray  # bool [lanes]: the episode reached a final state
    truncated: np.ndarray  # bool [lanes]: it was cut short, so its last observation still has a value
    life_lost: np.ndarray  # bool [lanes]

    @classmethod
    def zeros(cls, spec: TaskSpec, lanes: int) -> "Step":
        return cls(
            observations=np.zeros((lanes, *spec.shape), spec.dtype),
            rewards=np.zeros(lanes),
            terminated=np.zeros(lanes, bool),
            truncated=np.zeros(lanes, bool),
            life_lost=np.zeros(lanes, bool),
        )


class Ending(NamedTuple):
    """What more there is to know of an episode that has just ended."""

    info: dict[str, float]  # the numbers that the task reported
    score: float | None = None  # the task's own, if wrappers that only training has changed the rewards
    length: int | None = None  # if it is not the lane's own count of steps
    counts: bool = True  # false for all the seats of a game but one, which reports the whole game


class Lanes(Protocol):
    """`count` copies of a task, or seats at its games, each with episodes of its own.

    A lane may have nothing to say in a step: it is being reset, it is not its turn, or its agent has left. Its action
    is then ignored. Lanes to which that can happen are `WaitingLanes`.
    """

    spec: TaskSpec
    count: int
    masks: np.ndarray | None  # bool [lanes, options]: the legal actions after the last `reset` or `step`

    @property
    def preprocess_seconds(self) -> float:
        """The time spent on observations so far."""

    def reset(self, lane: int, observation: np.ndarray) -> float:
        """Start an episode, and write its first observation. Return the reward collected before the first action."""

    def step(self, actions: np.ndarray, out: Step, playing: np.ndarray | None = None) -> None:
        """Play an action in each lane, or only where `playing` is true. A lane that ends waits for `reset`."""

    def info(self, lane: int) -> Any:
        """Return the `info` of a lane's last `reset` or `step`."""

    def ending(self, lane: int) -> Ending:
        """Call it after a lane's episode has ended, and before its `reset`."""

    def close(self) -> None: ...


class WaitingLanes:
    """What the lanes that start their own episodes have in common. `reset` only hands such a start out."""

    def __init__(self, spec: TaskSpec, count: int) -> None:
        self.spec = spec
        self.count = count
        self.preprocess_seconds = 0.0
        self.acting = np.zeros(count, bool)  # the lanes whose action the next `step` plays
        self.masks = np.ones((count, sum(spec.choices)), bool) if spec.masked else None
        # What each lane that has just ended shows next, and whether it acts then.
        self._next_observations = np.zeros((count, *spec.shape), spec.dtype)
        self._next_masks = np.ones((count, sum(spec.choices)), bool)
        self._next_acting = np.zeros(count, bool)

    def reset(self, lane: int, observation: np.ndarray) -> float:
        acts = self.acting[lane] = self._next_acting[lane]
        observation[...] = self._next_observations[lane] if acts else 0
        if self.masks is not None:
            self.masks[lane] = self._next_masks[lane] if acts else True
        return 0.0


class TaskLanes:
    """Lanes of any `Task`, stepped one after another."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks = tasks
        self.spec = tasks[0].spec
        self.count = len(tasks)
        self.masks: np.ndarray | None = None

    @property
    def preprocess_seconds(self) -> float:
        return sum(task.preprocess_seconds for task in self.tasks)

    def reset(self, lane: int, observation: np.ndarray) -> float:
        task = self.tasks[lane]
        reward = task.reset()
        observation[...] = task.observation
        return reward

    def step(self, actions: np.ndarray, out: Step, playing: np.ndarray | None = None) -> None:
        observations, rewards, terminated, truncated, life_lost = out
        for lane, (task, action) in enumerate(zip(self.tasks, actions.tolist(), strict=True)):
            if playing is None or playing[lane]:
                rewards[lane], terminated[lane], truncated[lane], life_lost[lane] = task.step(action)
                observations[lane] = task.observation

    def info(self, lane: int) -> Any:
        return {}

    def ending(self, lane: int) -> Ending:
        return Ending({})

    def close(self) -> None:
        """Close every task, even if one raises. A slow `close` mostly waits for a simulator, so those wait together."""
        first, *others = self.tasks
        began = monotonic()
        try:
            first.close()
        finally:
            if others and monotonic() - began > _SLOW_CLOSE_SECONDS:
                with ThreadPoolExecutor(len(others)) as threads:
                    list(threads.map(lambda task: task.close(), others))
            else:
                with ExitStack() as closing:
                    for task in others:
                        closing.callback(task.close)

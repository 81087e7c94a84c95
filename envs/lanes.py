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


class Lanes(Protocol):
    """`count` copies of a task, each with episodes and a random stream of its own."""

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

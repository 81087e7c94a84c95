"""Several copies of one task that step together. Training and evaluation both play through this interface."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from envs.task import Task, TaskSpec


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


class Lanes(Protocol):
    """`count` copies of a task, each with episodes and a random stream of its own."""

    spec: TaskSpec
    count: int

    @property
    def preprocess_seconds(self) -> float:
        """The time spent on observations so far."""

    def reset(self, lane: int, observation: np.ndarray) -> float:
        """Start an episode, and write its first observation. Return the reward collected before the first action."""

    def step(self, actions: np.ndarray, out: Step, playing: np.ndarray | None = None) -> None:
        """Play an action in each lane, or only where `playing` is true. A lane that ends waits for `reset`."""

    def close(self) -> None: ...


class TaskLanes:
    """Lanes of any `Task`, stepped one after another."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks = tasks
        self.spec = tasks[0].spec
        self.count = len(tasks)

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

    def close(self) -> None:
        for task in self.tasks:
            task.close()

"""A worker's own memory of what its lanes have played."""

import math
from typing import NamedTuple

import numpy as np

from envs import Task, TaskSpec
from envs.task import Action, Outcome

_BOOKKEEPING_BYTES = 11


def bytes_per_step(spec: TaskSpec) -> int:
    return math.prod(spec.shape) // spec.stack * np.dtype(spec.dtype).itemsize + _BOOKKEEPING_BYTES


class Transitions(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray  # the task's own
    goes_on: np.ndarray  # false where the return ended; after a truncation it goes on, to the last observation
    next_observations: np.ndarray


class Replay:
    """A ring of slots for each lane. A slot holds an observation and the step from it to the next slot.

    Of a stack of frames only the newest is kept, since the slots before it hold the others.
    """

    def __init__(self, spec: TaskSpec, lanes: int, slots: int, life_loss_ends_return: bool) -> None:
        self._spec, self._life_loss_ends_return = spec, life_loss_ends_return
        self._slots = slots = max(slots, 4 * spec.stack)
        self._frames = np.zeros((lanes, slots, *spec.shape[: -1 if spec.stack > 1 else None]), spec.dtype)
        self._actions, self._rewards = np.zeros((lanes, slots), np.int32), np.zeros((lanes, slots), np.float32)
        self._goes_on, self._usable = np.zeros((2, lanes, slots), bool)
        self._depth = np.zeros((lanes, slots), np.uint8)  # how many earlier slots belong to this one's stack
        self._written, self._sound = [0] * lanes, [False] * lanes
        self.steps = 0  # usable ones, including those since overwritten

    def start(self, lane: int, observation: np.ndarray) -> None:
        self._put(lane, observation, depth=0)

    def add(self, lane: int, action: Action, outcome: Outcome, observation: np.ndarray) -> None:
        at, was_sound = (lane, (self._written[lane] - 1) % self._slots), self._sound[lane]
        self._put(lane, observation, depth=min(self._depth[at] + 1, self._spec.stack - 1))
        if was_sound and self._sound[lane] and math.isfinite(outcome.reward):
            self._actions[at], self._rewards[at], self._usable[at] = action, outcome.reward, True
            self._goes_on[at] = not (outcome.terminated or (outcome.life_lost and self._life_loss_ends_return))
            self.steps += 1

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Transitions | None:
        """Draw uniformly from all lanes. Return None if there is next to nothing to draw."""
        count, filled = math.prod(shape), min(max(self._written), self._slots)
        for surplus in (2, 4, 64):
            lanes, slots = np.divmod(rng.integers(len(self._written) * filled, size=surplus * count), filled)
            if len(found := np.flatnonzero(self._usable[lanes, slots])) >= count:
                at = lanes, slots = lanes[found[:count]].reshape(shape), slots[found[:count]].reshape(shape)
                before, after = self._observations(lanes, slots), self._observations(lanes, (slots + 1) % self._slots)
                return Transitions(
                    before, self._actions[at].astype(np.int64), self._rewards[at], self._goes_on[at], after
                )
        return None

    def _put(self, lane: int, observation: np.ndarray, depth: int) -> None:
        slot, stack = self._written[lane] % self._slots, self._spec.stack
        self._frames[lane, slot], self._depth[lane, slot] = observation[..., -1] if stack > 1 else observation, depth
        for lost in range(slot, slot + stack):  # the oldest stacks lose a frame with this
            self._usable[lane, lost % self._slots] = False
        self._sound[lane] = self._spec.dtype == "uint8" or math.isfinite(observation.sum())
        self._written[lane] += 1

    def _observations(self, lanes: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if self._spec.stack == 1:
            return self._frames[lanes, slots]
        depth = self._depth[lanes, slots]  # an episode's first frame fills its whole stack
        ages = reversed(range(self._spec.stack))
        return np.stack([self._frames[lanes, slots - np.minimum(age, depth)] for age in ages], axis=-1)


class Remembered:
    """A `Task` that writes what it plays to a lane of a replay."""

    def __init__(self, task: Task, replay: Replay, lane: int) -> None:
        self._task, self._replay, self._lane = task, replay, lane
        self.spec, self.observation, self.preprocess_seconds = task.spec, task.observation, 0.0

    def reset(self) -> float:
        reward = self._task.reset()
        self._replay.start(self._lane, self.observation)
        return reward

    def step(self, action: Action) -> Outcome:
        outcome = self._task.step(action)
        self._replay.add(self._lane, action, outcome, self.observation)
        self.preprocess_seconds = self._task.preprocess_seconds
        return outcome

    def close(self) -> None:
        self._task.close()

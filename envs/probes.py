"""Tiny tasks with known answers, for checking a learner. Name one as `envs.probes:Cue-v0`.

In each, a learner can fall short for one reason only.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Start = tuple[np.ndarray, dict[str, Any]]
Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class Cue(gymnasium.Env):
    """A lamp lights on the left or the right, and the matching action wins 1, `delay` steps later.

    Only the first action counts, and the screens that follow show whether it was right. Chance scores 0.5.
    With a delay longer than the rollout, only a learner that bootstraps can tell.
    """

    def __init__(self, delay: int = 0) -> None:
        self.observation_space = spaces.Box(0, 255, (36, 36, 4), np.uint8)
        self.action_space = spaces.Discrete(2)
        self._delay = delay
        self._side = self._age = 0
        self._right = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        self._side, self._age = int(self.np_random.integers(2)), 0
        return _lamp(row=0, column=self._side), {}

    def step(self, action: int) -> Step:
        if self._age == 0:
            self._right = bool(action == self._side)
        self._age += 1
        over = self._age > self._delay
        return _lamp(row=1, column=int(self._right)), float(over and self._right), over, False, {}


class Recall(gymnasium.Env):
    """A sign shows for one step, and must be named `delay` steps later. Without memory the most is 0.5."""

    def __init__(self, delay: int = 3) -> None:
        self.observation_space = spaces.Box(-1, 1, (2,))
        self.action_space = spaces.Discrete(2)
        self._delay = delay
        self._sign = self._age = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        self._sign, self._age = int(self.np_random.integers(2)), 0
        return np.array([2 * self._sign - 1, 0], np.float32), {}

    def step(self, action: int) -> Step:
        self._age += 1
        over = self._age > self._delay
        return (
            np.array([0, self._age == self._delay], np.float32),
            float(over and action == self._sign),
            over,
            False,
            {},
        )


class StayOrCashIn(gymnasium.Env):
    """Action 0 earns 1 and goes on, but the clock cuts every episode after that step. Action 1 earns 2 and ends it.

    Staying is worth 1 / (1 - γ), so it is the best policy, and scores 1. A learner that takes the cut for an ending
    cashes in, and scores 2.
    """

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (1,))
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action: int) -> Step:
        return np.ones(1, np.float32), 1.0 + action, action == 1, action == 0, {}


class Match(gymnasium.Env):
    """One step: the observation names one of two actions, and the reward is the share of its parts that are matched.

    A control counts as matched within a quarter of its range. An action outside the space raises.
    """

    def __init__(self, action_space: Any) -> None:
        self.observation_space = spaces.Discrete(2)
        self.action_space = action_space
        action_space.seed(0)
        samples = np.array([action_space.sample() for _ in range(200)], np.float64)
        low, high = samples.min(axis=0), samples.max(axis=0)
        alternate = np.arange(low.size).reshape(low.shape) % 2
        self._answers = [np.where(alternate == side, low, high) for side in (0, 1)]
        self._tolerance = (high - low) / 4 if isinstance(action_space, spaces.Box) else 0
        self._side = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._side = int(self.np_random.integers(2))
        return self._side, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action not in self.action_space:
            raise ValueError(f"{action!r} is not in {self.action_space}")
        return self._side, float(np.mean(abs(action - self._answers[self._side]) <= self._tolerance)), True, False, {}


class Cliff(gymnasium.Env):
    """Sutton and Barto's example 6.6 on 3×4 cells. A move costs 0.1; the two cells between start and goal cost 5.

    The shortest way, along the edge, scores -0.5. The top row scores -0.7, and is the better one while exploring.
    """

    MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))

    def __init__(self) -> None:
        self.observation_space = spaces.Discrete(12)
        self.action_space = spaces.Discrete(4)
        self._row = self._column = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._row, self._column = 2, 0
        return 8, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        down, right = self.MOVES[action]
        self._row, self._column = min(max(self._row + down, 0), 2), min(max(self._column + right, 0), 3)
        cell = 4 * self._row + self._column
        return cell, -5.0 if cell in (9, 10) else -0.1, cell > 8, False, {}


class Casino(gymnasium.Env):
    """Any action leads in, and there each of 20 pays noise with a mean of 0. So every true value is 0."""

    def __init__(self) -> None:
        self.observation_space = spaces.Discrete(2)
        self.action_space = spaces.Discrete(20)
        self._inside = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._inside = False
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        over, self._inside = self._inside, True
        return 1, self.np_random.normal() if over else 0.0, over, False, {}


def _lamp(row: int, column: int) -> np.ndarray:
    screen = np.zeros((36, 36, 4), np.uint8)
    screen[6 + 16 * row : 14 + 16 * row, 6 + 16 * column : 14 + 16 * column] = 255
    return screen


gymnasium.register("Cue-v0", "envs.probes:Cue")
gymnasium.register("DelayedCue-v0", "envs.probes:Cue", kwargs={"delay": 2})
gymnasium.register("Cliff-v0", "envs.probes:Cliff", max_episode_steps=50)
gymnasium.register("Casino-v0", "envs.probes:Casino")
gymnasium.register("Recall-v0", "envs.probes:Recall")
gymnasium.register("StayOrCashIn-v0", "envs.probes:StayOrCashIn")
for _space in (
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 4, 3], start=[5, -2, 0]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(np.array([-1, 10], np.float32), np.array([3, 50], np.float32)),
):
    gymnasium.register(f"Match{type(_space).__name__}-v0", "envs.probes:Match", kwargs={"action_space": _space})

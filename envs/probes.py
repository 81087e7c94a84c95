"""Tiny tasks with known answers, for checking a learner. Name one as `envs.probes:Cue-v0`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class Cue(gymnasium.Env):
    """A lamp lights on the left or the right, and the matching action wins 1, `delay` steps later.

    Only the first action counts, and the screens that follow show whether it was right. Chance scores 0.5 and the
    best policy 1. With a delay longer than the rollout, only a learner that bootstraps can tell.
    """

    def __init__(self, delay: int = 0) -> None:
        self.observation_space = spaces.Box(0, 255, (36, 36, 4), np.uint8)
        self.action_space = spaces.Discrete(2)
        self._delay = delay
        self._side = self._age = 0
        self._right = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._side, self._age = int(self.np_random.integers(2)), 0
        return _lamp(row=0, column=self._side), {}

    def step(self, action: int) -> Step:
        if self._age == 0:
            self._right = bool(action == self._side)
        self._age += 1
        over = self._age > self._delay
        return _lamp(row=1, column=int(self._right)), float(over and self._right), over, False, {}


def _lamp(row: int, column: int) -> np.ndarray:
    screen = np.zeros((36, 36, 4), np.uint8)
    screen[6 + 16 * row : 14 + 16 * row, 6 + 16 * column : 14 + 16 * column] = 255
    return screen


gymnasium.register("Cue-v0", "envs.probes:Cue")
gymnasium.register("DelayedCue-v0", "envs.probes:Cue", kwargs={"delay": 2})

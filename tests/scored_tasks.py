"""Tasks whose scores and costs are known by arithmetic, or show where their random numbers came from."""

import os
import random
from pathlib import Path

import gymnasium
import numpy as np
import torch


class Still(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    nothing = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.nothing, {}


class Priced(Still):
    """Each step's reward and cost are the two numbers in a file. It has no end while the file holds a third."""

    def __init__(self, prices):
        reward, cost, *endless = Path(prices).read_text().split()
        self.reward, self.cost, self.length = float(reward), float(cost), np.inf if endless else 2
        self.steps = 0

    def step(self, action):
        self.steps += 1
        return self.nothing, self.reward, self.steps % self.length == 0, False, {"cost": self.cost}


class Dice(Still):
    """It draws its last reward from one generator, and reports its process."""

    def __init__(self, source="own"):
        self.source, self.steps = source, 0

    def step(self, action):
        draws = {"python": random.random, "numpy": np.random.random, "torch": lambda: torch.rand(()).item()}
        self.steps += 1
        ends = self.steps % 3 == 0
        reward = draws.get(self.source, self.np_random.random)() if ends else 0.0
        return self.nothing, reward, ends, False, {f"process {os.getpid()}": 1}


for kind in (Priced, Dice):
    gymnasium.register(f"{kind.__name__}-v0", kind)

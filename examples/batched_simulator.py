"""A NumPy simulator that steps all its rows at once. Its Dict action mixes a pick with continuous controls.

Each row is a puck, and each step costs its distance from its goal. From this folder:
python -m a3c.train --env batched_simulator:Pucks --steps 500k
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

EPISODE = 50


class Pucks(VectorEnv):
    def __init__(self, num_envs: int) -> None:  # a run passes the number of rows that a worker is to have
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        plane = spaces.Box(-np.inf, np.inf, (2,))
        self.single_observation_space = spaces.Dict(to_goal=plane, velocity=plane)
        self.single_action_space = spaces.Dict(brake=spaces.Discrete(2), thrust=spaces.Box(-1, 1, (2,)))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.to_goal, self.velocity = np.zeros((2, self.num_envs, 2), np.float32)
        self.times = np.zeros(self.num_envs, int)
        self.restart(np.ones(self.num_envs, bool))
        return self.observe(), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self.velocity += 0.02 * actions["thrust"]
        self.velocity[actions["brake"] == 1] *= 0.5
        self.to_goal -= self.velocity
        self.times += 1
        rewards = -np.linalg.norm(self.to_goal, axis=1)
        truncated = self.times == EPISODE
        info = {"final_obs": self.observe()}  # a time limit bootstraps from these
        self.restart(truncated)
        return self.observe(), rewards, np.zeros(self.num_envs, bool), truncated, info

    def restart(self, rows: np.ndarray) -> None:
        self.to_goal[rows] = self.np_random.uniform(-1, 1, (rows.sum(), 2))
        self.velocity[rows] = self.times[rows] = 0

    def observe(self) -> dict[str, np.ndarray]:
        return {"to_goal": self.to_goal.copy(), "velocity": self.velocity.copy()}

"""A parallel PettingZoo game: three walkers on a line are paid for each step in which they all stand together.

It needs the extra `pettingzoo`. From this folder:
python -m a3c.train --env team_game:Rendezvous --steps 100k
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

PLACES, EPISODE = 7, 10


class Rendezvous(ParallelEnv):
    def __init__(self) -> None:
        self.metadata = {"name": "rendezvous", "cooperative": True}
        self.possible_agents = ["ann", "ben", "cat"]
        self.rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        """How far each walker is from this one."""
        return spaces.Box(-PLACES, PLACES, (len(self.possible_agents),))

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(3, start=-1)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents = self.possible_agents.copy()
        self.places = self.rng.integers(PLACES, size=len(self.agents))
        self.time = 0
        return self.observe(), self.for_all({})

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        self.places = (self.places + [actions[agent] for agent in self.agents]).clip(0, PLACES - 1)
        self.time += 1
        reward, is_over = float(np.ptp(self.places) == 0), self.time == EPISODE
        self.agents = [] if is_over else self.agents
        return self.observe(), self.for_all(reward), self.for_all(False), self.for_all(is_over), self.for_all({})

    def observe(self) -> dict[str, np.ndarray]:
        gaps = (self.places - self.places[:, None]).astype(np.float32)
        return dict(zip(self.possible_agents, gaps, strict=True))

    def for_all(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.possible_agents, value)

"""Nim for two, as a PettingZoo game: take one to three stones, and whoever takes the last one wins.

Perfect play always leaves a multiple of four. It needs the extra `pettingzoo`. From this folder:
python -m a3c.train --env turn_based_game:Nim --steps 100k
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

STONES = 21
TAKES = np.arange(1, 4)


class Nim(AECEnv):
    def __init__(self) -> None:
        self.metadata = {"name": "nim", "cooperative": False}
        self.possible_agents = ["first", "second"]

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Dict(stones=spaces.Discrete(STONES + 1), action_mask=spaces.MultiBinary(len(TAKES)))

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(len(TAKES), start=1)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.stones = STONES
        self.agents = self.possible_agents.copy()
        self.agent_selection = "first"
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, Any]:
        return {"stones": self.stones, "action_mask": (self.stones >= TAKES).astype(np.int8)}

    def step(self, action: Any) -> None:
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.stones -= action
        self.agent_selection = "second" if mover == "first" else "first"
        if not self.stones:
            self.rewards = {mover: 1.0, self.agent_selection: -1.0}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()

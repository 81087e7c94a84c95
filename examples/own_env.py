"""Train on an environment of your own, then play it. No registration and no `__main__` guard are needed."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import a3c


class Corridor(gymnasium.Env):
    """Walk to a goal that lies on the left or the right. Each step costs a little."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.observation_space = spaces.Dict(position=spaces.Box(0, length, (1,)), goal=spaces.Discrete(2))
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.position, self.goal = self.length // 2, int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self.position += 1 if action else -1
        reward = 1.0 if self.position == self.goal * self.length else -0.01
        return self.observe(), reward, self.position in (0, self.length), False, {}

    def observe(self) -> dict:
        return {"position": np.array([self.position], np.float32), "goal": self.goal}


def make_env() -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(Corridor(length=10), 50)


result = a3c.run(a3c.Config(workers=2, steps=500_000, target_score=0.95), env_fn=make_env)

agent = a3c.load(result.run_dir, env_fn=make_env)
env, wins = agent.make_env(), 0
for episode in range(20):
    (observation, _), over = env.reset(seed=episode), False
    agent.reset()
    while not over:
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation, greedy=True))
        over = terminated or truncated
    wins += reward == 1
print(f"reached the goal in {wins} of 20 episodes")

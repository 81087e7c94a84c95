"""Three tasks of operations research, with many actions and a cost at every step.

Name one as `envs.operations:Inventory-v0`. None has a final state: the time limit only cuts it. `rule` gives the action
of the textbook's policy, which is the score to compare with.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.control import Start, Step


class Inventory(gymnasium.Env):
    """Order 0 to 20 units a period, which arrive two periods later. Demand that the stock cannot meet is lost.

    The observation is the stock and the order on its way. Demand is Poisson with mean 5. Each unit left over costs 1,
    and each lost one 9. Zipkin (Operations Research 56, 2008) gives the least cost of a period as 6.09, and 6.32 for
    the best base-stock policy.
    """

    DEMAND, LOST_SALE, BASE_STOCK = 5, 9, 19

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, (2,))
        self.action_space = spaces.Discrete(21)
        self.stock = self.ordered = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        self.stock, self.ordered = 2 * self.DEMAND, self.DEMAND
        return self._observation(), {}

    def step(self, action: int) -> Step:
        left = self.stock - int(self.np_random.poisson(self.DEMAND))
        cost = left if left > 0 else -left * self.LOST_SALE
        self.stock, self.ordered = max(left, 0) + self.ordered, int(action)
        return self._observation(), -float(cost), False, False, {}

    def rule(self) -> int:
        """Order up to the base stock."""
        return max(0, self.BASE_STOCK - self.stock - self.ordered)

    def _observation(self) -> np.ndarray:
        return np.array([self.stock, self.ordered], np.float32)


class Scheduling(gymnasium.Env):
    """One machine serves one of ten queues in each period. The observation is their lengths.

    Jobs arrive at random. A queue's jobs have their own chance μ of being finished in a period of service, and their
    own cost c for each period of waiting.
    """

    ARRIVAL = 0.05
    CHANCES = np.array([0.9, 0.4, 0.7, 0.5, 0.8, 0.6, 0.9, 0.5, 0.7, 0.6])
    COSTS = np.array([1.0, 5, 2, 1, 4, 3, 0.5, 2, 5, 1])

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, self.COSTS.shape)
        self.action_space = spaces.Discrete(len(self.COSTS))
        self.queues = np.zeros(len(self.COSTS), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        self.queues[:] = 0
        return self.queues.copy(), {}

    def step(self, action: int) -> Step:
        draws = self.np_random.random(len(self.queues) + 1)
        if self.queues[action] and draws[-1] < self.CHANCES[action]:
            self.queues[action] -= 1
        self.queues += draws[:-1] < self.ARRIVAL
        return self.queues.copy(), -float(self.COSTS @ self.queues), False, False, {}

    def rule(self) -> int:
        """Serve the waiting queue with the largest cμ, which is optimal."""
        return int(np.argmax(self.COSTS * self.CHANCES * (self.queues > 0)))


class Trading(gymnasium.Env):
    """Hold −10 to 10 units of an asset, whose next return a fading signal predicts in part.

    The observation is the signal and the position. Risk and trades both cost their square, as in Gârleanu and Pedersen
    (Journal of Finance 68, 2013).
    """

    LIMIT, PERSISTENCE, NOISE, RISK, IMPACT = 10, 0.9, 2.0, 0.1, 0.2

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Discrete(2 * self.LIMIT + 1, start=-self.LIMIT)
        self.signal, self.position = 0.0, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        self.signal, self.position = self.np_random.standard_normal(), 0
        return self._observation(), {}

    def step(self, action: int) -> Step:
        surprise, news = self.np_random.standard_normal(2).tolist()
        trade, self.position = int(action) - self.position, int(action)
        gain = self.position * (self.signal + self.NOISE * surprise)
        cost = self.RISK * self.position**2 + self.IMPACT * trade**2
        self.signal = self.PERSISTENCE * self.signal + (1 - self.PERSISTENCE**2) ** 0.5 * news
        return self._observation(), gain - cost, False, False, {}

    def rule(self) -> int:
        """Round the position that is best without limits, which is linear in the last one and in the signal."""
        curvature = (np.sqrt(self.RISK**2 + 4 * self.RISK * self.IMPACT) - self.RISK) / 2  # of the value, by Riccati
        total = self.RISK + self.IMPACT + curvature
        best = (self.IMPACT * self.position + self.signal / 2 / (1 - self.PERSISTENCE * self.IMPACT / total)) / total
        return int(np.clip(round(best), -self.LIMIT, self.LIMIT))

    def _observation(self) -> np.ndarray:
        return np.array([self.signal, self.position], np.float32)


for _task in ("Inventory", "Scheduling", "Trading"):
    gymnasium.register(f"{_task}-v0", f"envs.operations:{_task}", max_episode_steps=100)

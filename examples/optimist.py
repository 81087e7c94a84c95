"""A trainer of your own: A3C that learns less from a bad surprise than from a good one.

From this folder: python -m a3c.train --env CartPole-v1 --algorithm optimist:Optimist --regret 0.8
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

import a3c
from a3c.algorithms import ActorCritic, Rollout
from a3c.trainers import A3C, option
from envs import TaskSpec


@dataclass(frozen=True, kw_only=True)
class Leaky(ActorCritic):
    regret: float

    def targets(self, log_probs: Tensor, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        returns, advantages = super().targets(log_probs, rollout)
        return returns, np.where(advantages < 0, self.regret * advantages, advantages)


class Optimist(A3C):
    class Options(A3C.Options):
        regret: float = option(0.5, "the weight of a negative advantage; 1 gives A3C", within="[0, 1]")

    @classmethod
    def make_algorithm(cls, config: Any, spec: TaskSpec) -> Leaky:
        return Leaky(**vars(super().make_algorithm(config, spec)), regret=config.regret)


if __name__ == "__main__":
    print(a3c.run(a3c.Config(env="CartPole-v1", algorithm="__main__:Optimist", workers=2, target_score=100)))

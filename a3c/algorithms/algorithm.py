"""What an algorithm is: a head, a way of choosing actions, a value to bootstrap from, and a loss."""

from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor, distributions

from a3c.algorithms.rollout import Rollout


class Loss(NamedTuple):
    total: Tensor
    sums: dict[str, float]  # for monitoring: each summed over the rollout's steps and lanes


class Algorithm(Protocol):
    @property
    def policy_size(self) -> int:
        """How many of the network's outputs decide the action."""

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Return an action for each row of outputs; with no generator, the best one."""

    def value(self, *, outputs: np.ndarray, target_outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return what each observation is worth, given both networks' outputs and the action chosen there."""

    def distribution(self, outputs: Tensor) -> distributions.Distribution:
        """Return the policy as torch's distribution. Only `agent.predict` asks for it."""

    def loss(self, outputs: Tensor, rollout: Rollout) -> Loss:
        """The loss of `outputs` [T, B, outputs], summed over time and lanes. Targets carry no gradient."""

"""A3C (Mnih et al. 2016, algorithm S3). A network's outputs describe the policy, and the last one is the value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.distributions import Distribution
from a3c.algorithms.returns import generalised_advantages
from a3c.algorithms.rollout import Rollout


class Loss(NamedTuple):
    total: Tensor
    sums: dict[str, float]  # for monitoring: each summed over the rollout's steps and lanes


@dataclass(frozen=True, kw_only=True)
class ActorCritic:
    policy: Distribution
    gae_lambda: float
    entropy_weight: float
    value_weight: float

    @staticmethod
    def value(outputs: np.ndarray) -> np.ndarray:
        return outputs[..., -1]

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Sample an action for each row of outputs; with no generator, take the likeliest."""
        return self.policy.sample(outputs[..., :-1], rng)

    def loss(self, outputs: Tensor, rollout: Rollout) -> Loss:
        """The loss of `outputs` [T, B, policy + 1], summed over time and lanes. Targets carry no gradient."""
        if outputs.shape[:2] != rollout.actions.shape[:2]:
            raise ValueError(f"outputs {list(outputs.shape)} do not fit actions {rollout.actions.shape}")
        played_values = self.value(rollout.outputs)
        advantages = generalised_advantages(
            rewards=rollout.rewards, discounts=rollout.discounts, values=played_values, gae_lambda=self.gae_lambda
        )
        returns = advantages + played_values[:-1]

        policy_outputs, values = outputs.split_with_sizes([self.policy.size, 1], dim=-1)
        log_probs, entropies = self.policy.log_prob_and_entropy(policy_outputs, torch.from_numpy(rollout.actions))
        policy_loss, entropy = (log_probs * torch.from_numpy(-advantages)).sum(), entropies.sum()
        square_error = torch.nn.functional.mse_loss(values, torch.from_numpy(returns[..., None]), reduction="sum")
        total = torch.add(policy_loss, entropy, alpha=-self.entropy_weight)
        total = torch.add(total, square_error, alpha=self.value_weight)

        sums = {
            "policy_loss": policy_loss.item(),
            "value_loss": square_error.item(),
            "entropy": entropy.item(),
            "advantage": float(advantages.sum()),
            "return": float(returns.sum()),
            "return_squared": float(np.vdot(returns, returns)),
        }
        return Loss(total, sums)

"""A3C (Mnih et al. 2016, algorithm S3). A network's outputs are one logit per action, then the value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.returns import generalised_advantages
from a3c.algorithms.rollout import Rollout


class Loss(NamedTuple):
    total: Tensor
    sums: dict[str, float]  # for monitoring: each summed over the rollout's steps and lanes


@dataclass(frozen=True, kw_only=True)
class ActorCritic:
    gae_lambda: float
    entropy_weight: float
    value_weight: float

    @staticmethod
    def output_count(action_count: int) -> int:
        return action_count + 1

    @staticmethod
    def value(outputs: np.ndarray) -> np.ndarray:
        return outputs[..., -1]

    @staticmethod
    def choose(outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Sample an action for each row of outputs; with no generator, take the likeliest."""
        logits = outputs[..., :-1]
        return (logits if rng is None else logits + rng.gumbel(size=logits.shape)).argmax(-1)

    def loss(self, outputs: Tensor, rollout: Rollout) -> Loss:
        """The loss of `outputs` [T, B, actions + 1], summed over time and lanes. Targets carry no gradient."""
        if outputs.shape[:2] != rollout.actions.shape:
            raise ValueError(f"outputs {list(outputs.shape)} do not fit actions {rollout.actions.shape}")
        played_values = self.value(rollout.outputs)
        advantages = generalised_advantages(
            rewards=rollout.rewards, discounts=rollout.discounts, values=played_values, gae_lambda=self.gae_lambda
        )
        returns = advantages + played_values[:-1]
        actions, weights, targets = (torch.from_numpy(x[..., None]) for x in (rollout.actions, advantages, returns))

        logits, values = outputs.split_with_sizes([outputs.shape[-1] - 1, 1], dim=-1)
        log_probs = logits.log_softmax(-1)
        policy_gain = (log_probs.gather(-1, actions) * weights).sum()
        negative_entropy = (log_probs.exp() * log_probs).sum()
        square_error = torch.nn.functional.mse_loss(values, targets, reduction="sum")
        total = torch.add(-policy_gain, negative_entropy, alpha=self.entropy_weight)
        total = torch.add(total, square_error, alpha=self.value_weight)

        sums = {
            "policy_loss": -policy_gain.item(),
            "value_loss": square_error.item(),
            "entropy": -negative_entropy.item(),
            "advantage": float(advantages.sum()),
            "return": float(returns.sum()),
            "return_squared": float(np.vdot(returns, returns)),
        }
        return Loss(total, sums)

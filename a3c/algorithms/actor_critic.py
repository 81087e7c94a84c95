"""A3C (Mnih et al. 2016, algorithm S3). A network's outputs describe the policy, and the last one is the value."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.algorithm import Loss
from a3c.algorithms.distributions import Categorical, Distribution, Gaussian, Mixed, MultiCategorical
from a3c.algorithms.floor import FLOOR_WEIGHT, shortfall
from a3c.algorithms.returns import generalised_advantages
from a3c.algorithms.rollout import Rollout


@dataclass(frozen=True, kw_only=True)
class ActorCritic:
    policy: Distribution
    gae_lambda: float
    entropy_weight: float
    value_weight: float
    bounds_weight: float = 0.0
    action_floor: float = 0.0

    @property
    def policy_size(self) -> int:
        return self.policy.size

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return self.policy.sample(outputs[..., :-1], rng)

    def value(self, *, outputs: np.ndarray, target_outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return outputs[..., -1]

    def distribution(self, outputs: Tensor) -> torch.distributions.Distribution:
        return self.policy.as_torch(outputs[..., :-1])

    def targets(self, log_probs: Tensor, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """Return the value's targets and the policy's advantages, given the log-probabilities of the actions."""
        values = np.concatenate([rollout.outputs[:1, :, -1], rollout.next_values])
        advantages = generalised_advantages(
            rewards=rollout.rewards, discounts=rollout.discounts, values=values, gae_lambda=self.gae_lambda
        )
        return advantages + values[:-1], advantages

    def loss(self, outputs: Tensor, rollout: Rollout) -> Loss:
        policy_outputs, values = outputs.split_with_sizes([self.policy.size, 1], dim=-1)
        log_probs, entropies = self.policy.log_prob_and_entropy(policy_outputs, torch.from_numpy(rollout.actions))
        returns, advantages = self.targets(log_probs, rollout)
        if rollout.valid is not None:
            advantages = advantages * rollout.valid
        policy_loss = (log_probs * torch.from_numpy(-advantages)).sum()
        return self.with_value_and_entropy(policy_loss, policy_outputs, values, entropies, returns, rollout)

    def with_value_and_entropy(
        self,
        policy_loss: Tensor,
        policy_outputs: Tensor,
        values: Tensor,
        entropies: Tensor,
        returns: np.ndarray,
        rollout: Rollout,
    ) -> Loss:
        """Add the terms that do not depend on how the policy's is estimated. `values` is [T, B, 1]."""
        estimates = values.detach().numpy()[..., 0]
        if rollout.valid is not None:
            returns = np.where(rollout.valid, returns, estimates)
        entropy = rollout.total(entropies)
        square_error = torch.nn.functional.mse_loss(values, torch.from_numpy(returns[..., None]), reduction="sum")
        total = torch.add(policy_loss, entropy, alpha=-self.entropy_weight)
        total = torch.add(total, square_error, alpha=self.value_weight)
        total = self.with_bounds_penalty(total, policy_outputs)
        if self.action_floor and isinstance(self.policy, Categorical | MultiCategorical):
            missing = shortfall(self.policy, policy_outputs, rollout, self.action_floor)
            total = torch.add(total, missing, alpha=FLOOR_WEIGHT)

        sums = self.value_sums(estimates, returns, rollout)
        sums |= {"policy_loss": policy_loss.item(), "entropy": entropy.item()}
        if isinstance(self.policy, Gaussian | Mixed):
            deviations = self.policy.deviations(policy_outputs.detach().numpy())
            sums["deviation"] = float(rollout.total(deviations.mean(axis=-1)))
            sums["deviation_steps"] = rollout.steps
        return Loss(total, sums)

    def value_sums(self, values: np.ndarray, returns: np.ndarray, rollout: Rollout) -> dict[str, float]:
        """What the metrics need that does not depend on the policy."""
        errors = returns - values
        sums = {
            "loss_steps": rollout.steps,
            "value_loss": float(rollout.total(errors * errors)),
            "value_error": float(rollout.total(errors)),
            "return": float(rollout.total(returns)),
            "return_squared": float(rollout.total(returns * returns)),
            "entropy_weight": self.entropy_weight,
            "entropy_weight_uses": 1,
        }
        sums["value"] = sums["return"] - sums["value_error"]
        return sums

    def with_bounds_penalty(self, loss: Tensor, policy_outputs: Tensor) -> Tensor:
        if self.bounds_weight and isinstance(self.policy, Gaussian | Mixed):
            return torch.add(loss, self.policy.square_excess(policy_outputs), alpha=self.bounds_weight)
        return loss

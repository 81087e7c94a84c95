"""PPO's clipped objective (Schulman et al. 2017, arXiv 1707.06347, equation 9). It acts as A3C does."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.actor_critic import ActorCritic
from a3c.algorithms.algorithm import Loss
from a3c.algorithms.rollout import Rollout


class Targets(NamedTuple):
    """What stays fixed through a rollout's epochs. Each is [T, B]."""

    log_probs: np.ndarray  # of the actions, under the policy that played
    returns: np.ndarray
    advantages: np.ndarray


class AdvantageScale:
    """The deviation of the advantages in earlier rollouts.

    Dividing a batch by its own deviation, as is usual, shrinks just the batches that hold a rare catastrophe. The agent
    then takes gambles that lose.
    """

    _FADE = 0.1  # for each rollout

    def __init__(self) -> None:
        self._variance = 0.0

    def divide(self, advantages: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
        real = advantages if valid is None else advantages[valid]
        variance = float(real.var(ddof=1)) if real.size > 1 else 0.0
        past = self._variance or variance
        if math.isfinite(variance):
            self._variance = past + self._FADE * (variance - past)
        return advantages / (math.sqrt(past) + 1e-8) if past > 0 else advantages


@dataclass(frozen=True, kw_only=True)
class Proximal(ActorCritic):
    clip_range: float
    centre_advantages: bool

    def fix_targets(self, played: Rollout) -> Targets:
        outputs, actions = torch.from_numpy(played.outputs[..., :-1]), torch.from_numpy(played.actions)
        log_probs, _ = self.policy.log_prob_and_entropy(outputs, actions)
        return Targets(log_probs.numpy(), *self.targets(log_probs, played))

    def clipped_loss(self, outputs: Tensor, batch: Rollout, *, targets: Targets) -> Loss:
        """The loss of a minibatch, summed over its steps. ppo_gradient.py repeats it in closed form."""
        policy_outputs, values = outputs.split_with_sizes([self.policy.size, 1], dim=-1)
        log_probs, entropies = self.policy.log_prob_and_entropy(policy_outputs, torch.from_numpy(batch.actions))
        log_prob_grads, sums = self.clipped_objective(log_probs.detach().numpy(), batch, targets)
        surrogate = (log_probs * torch.from_numpy(log_prob_grads)).sum()  # it has the objective's gradient
        policy_loss = surrogate + (sums["policy_loss"] - surrogate.item())
        rest = self.with_value_and_entropy(policy_loss, policy_outputs, values, entropies, targets.returns, batch)
        return Loss(rest.total, rest.sums | sums)

    def clipped_objective(
        self, log_probs: np.ndarray, batch: Rollout, targets: Targets
    ) -> tuple[np.ndarray, dict[str, float]]:
        """Return the gradient of the policy's loss with respect to `log_probs`, and that loss's sums."""
        advantages = targets.advantages
        if self.centre_advantages and batch.steps > 1:
            advantages = advantages - batch.total(advantages) / batch.steps
        log_ratios = np.minimum(log_probs - targets.log_probs, 20)  # past that, exp may overflow
        if batch.valid is not None:
            advantages, log_ratios = advantages * batch.valid, log_ratios * batch.valid
        ratios = np.exp(log_ratios)
        clipped = np.minimum(np.maximum(ratios, 1 - self.clip_range), 1 + self.clip_range)
        gains, clipped_gains = ratios * advantages, clipped * advantages
        sums = {
            "policy_loss": -float(np.minimum(gains, clipped_gains).sum()),
            "ratios_clipped": int(np.count_nonzero(ratios != clipped)),
            "divergence": float((ratios - 1 - log_ratios).sum()),  # an estimate of KL(played, present)
        }
        # Where the clipped ratio gives the smaller gain, the gain is a constant.
        return np.where(gains <= clipped_gains, -gains, 0), sums

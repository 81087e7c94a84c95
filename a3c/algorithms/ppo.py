"""PPO's clipped objective (Schulman et al. 2017, arXiv 1707.06347, equation 9). It acts as A3C does."""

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


@dataclass(frozen=True, kw_only=True)
class Proximal(ActorCritic):
    clip_range: float
    normalize_advantages: bool

    def fix_targets(self, played: Rollout) -> Targets:
        outputs, actions = torch.from_numpy(played.outputs[..., :-1]), torch.from_numpy(played.actions)
        log_probs, _ = self.policy.log_prob_and_entropy(outputs, actions)
        return Targets(log_probs.numpy(), *self.targets(log_probs, played))

    def clipped_loss(self, outputs: Tensor, batch: Rollout, *, targets: Targets) -> Loss:
        """The loss of a minibatch, summed over its steps."""
        policy_outputs, values = outputs.split_with_sizes([self.policy.size, 1], dim=-1)
        log_probs, entropies = self.policy.log_prob_and_entropy(policy_outputs, torch.from_numpy(batch.actions))
        advantages = targets.advantages
        if self.normalize_advantages and batch.steps > 1:
            real = advantages if batch.valid is None else advantages[batch.valid]
            advantages = (advantages - real.mean()) / (real.std(ddof=1) + 1e-8)

        # Where the clipped ratio gives the smaller gain, the gain is a constant. Elsewhere its gradient is that of
        # ratio * advantage * log_prob with the ratio held fixed, which needs no further steps through autograd.
        log_ratios = np.minimum(log_probs.detach().numpy() - targets.log_probs, 20)  # past that, exp may overflow
        if batch.valid is not None:
            advantages, log_ratios = advantages * batch.valid, log_ratios * batch.valid
        ratios = np.exp(log_ratios)
        clipped = ratios.clip(1 - self.clip_range, 1 + self.clip_range)
        gains, clipped_gains = ratios * advantages, clipped * advantages
        surrogate = (log_probs * torch.from_numpy(np.where(gains <= clipped_gains, -gains, 0))).sum()
        policy_loss = -float(np.minimum(gains, clipped_gains).sum())

        total, sums = self.with_value_and_entropy(
            surrogate + (policy_loss - surrogate.item()), policy_outputs, values, entropies, targets.returns, batch
        )
        sums["ratios_clipped"] = int((ratios != clipped).sum())
        sums["divergence"] = float((ratios - 1 - log_ratios).sum())  # an estimate of KL(played, present)
        return Loss(total, sums)

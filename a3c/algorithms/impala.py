"""IMPALA (Espeholt et al. 2018): A3C's loss, corrected by V-trace for actors that play with older weights."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.actor_critic import ActorCritic
from a3c.algorithms.rollout import Rollout

Array = TypeVar("Array", Tensor, np.ndarray)


@torch.no_grad()
def vtrace(
    *,
    behaviour_log_probs: Array,
    target_log_probs: Array,
    rewards: Array,
    discounts: Array,
    values: Array,
    bootstrap_value: Array,
    clip_rho: float = 1.0,
    clip_c: float = 1.0,
    gae_lambda: float = 1.0,
) -> tuple[Array, Array]:
    """Return the value targets vₜ and the policy's advantages ρₜ(rₜ + γₜvₜ₊₁ − Vₜ), with no gradient (equation 1).

    vₜ − Vₜ = ρₜδₜ + γₜcₜ(vₜ₊₁ − Vₜ₊₁), where ρ and c are π/μ, clipped. The log-probabilities are those of the
    actions taken, under the policy μ that played and the policy π that learns. `bootstrap_value` is [B], and all else
    [T, B]. A λ below 1 shortens the traces (remark 2), so that on-policy the advantages are GAE's.
    """
    steps: tuple[Array, ...] = (behaviour_log_probs, target_log_probs, rewards, discounts, values)
    if len({tuple(array.shape) for array in steps}) > 1 or values.shape[1:] != bootstrap_value.shape:
        shapes = [*(list(array.shape) for array in steps), list(bootstrap_value.shape)]
        raise ValueError(f"expected five arrays of [T, B] and a bootstrap_value of [B], not {shapes}")
    log_mu, log_pi, reward, discount, value = map(torch.as_tensor, steps)
    ratio, next_value = (log_pi - log_mu).exp(), torch.cat([value[1:], torch.as_tensor(bootstrap_value)[None]])
    rho, trace = ratio.clamp(max=clip_rho), discount * gae_lambda * ratio.clamp(max=clip_c)

    errors = reward + discount * next_value - value
    gains = torch.cat([rho * errors, torch.zeros_like(errors[:1])])  # v - V, which is 0 after the last step
    for t in reversed(range(len(errors) - 1)):
        gains[t] += trace[t] * gains[t + 1]
    targets, advantages = value + gains[:-1], rho * (errors + discount * gae_lambda * gains[1:])
    return (targets.numpy(), advantages.numpy()) if isinstance(values, np.ndarray) else (targets, advantages)


@dataclass(frozen=True, kw_only=True)
class Impala(ActorCritic):
    def targets(self, log_probs: Tensor, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        assert rollout.behaviour_outputs is not None
        behaviour, actions = torch.from_numpy(rollout.behaviour_outputs[..., :-1]), torch.from_numpy(rollout.actions)
        return vtrace(
            behaviour_log_probs=self.policy.log_prob_and_entropy(behaviour, actions)[0].numpy(),
            target_log_probs=log_probs.detach().numpy(),
            rewards=rollout.rewards,
            discounts=rollout.discounts,
            values=rollout.outputs[..., -1],
            bootstrap_value=rollout.next_values[-1],
            gae_lambda=self.gae_lambda,
        )

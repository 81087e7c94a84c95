"""Soft actor-critic (Haarnoja et al. 2018, arXiv 1812.05905), with every network shared and updated without a lock."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch

from a3c.algorithms.squashed import SquashedGaussian
from a3c.models.critics import Critics
from a3c.trainers.metrics import Counts, Mean, Metric
from a3c.trainers.soft_parts import Batch, SoftOptions, SoftTrainer, target_entropy


class SAC(SoftTrainer):
    draws = 2
    averaged = ("critic",)
    metrics: ClassVar[Mapping[str, Metric]] = {**SoftTrainer.metrics, "policy/mean_value": Mean("value", per="updates")}

    @classmethod
    def make_critic(cls, widths: Sequence[int], generator: torch.Generator) -> Critics:
        return Critics(2, [*widths, 1], generator)

    @classmethod
    def update(cls, config: SoftOptions, batch: Batch, **descents: Any) -> Counts:
        actor, critic, temperature = descents["model"], descents["critic"], descents["temperature"]
        policy = SquashedGaussian(batch.actions.shape[1])
        noise, next_noise = batch.noise

        # Both critics regress on the reward plus the soft value of the next state, by the more pessimistic target.
        with torch.no_grad():
            alpha = temperature.network.value().item()
            next_actions, next_log_probs = policy.reparameterised(actor.network(batch.next_observations)[0], next_noise)
            next_values = critic.target.outputs(batch.next_observations, next_actions)[..., 0].amin(0)
            returns = batch.rewards + batch.discounts * (next_values - alpha * next_log_probs)
        errors = critic.network.outputs(batch.observations, batch.actions)[..., 0] - returns
        critic_loss = errors.square().mean()  # half the sum of the twins' mean squares
        critic.step(regression=critic_loss)

        # The actor climbs the new critics, through its actions, and is paid alpha for its entropy.
        actions, log_probs = policy.reparameterised(actor.network(batch.observations)[0], noise)
        value = critic.network.outputs(batch.observations, actions, frozen=True).min(0).values.mean()
        log_prob = log_probs.mean()
        actor.step(value=-value, entropy=alpha * log_prob)

        # The temperature rises while the entropy is below its target.
        entropy = -log_prob.item()
        temperature.step(tuning=temperature.network.logarithm * (entropy - target_entropy(config, policy.controls)))

        return {"critic_loss": critic_loss.item(), "value": value.item(), "entropy": entropy, "temperature": alpha}

"""Asynchronous PPO (Schulman et al. 2017): each worker takes several clipped, lock-free steps on every rollout.

From this folder: python -m a3c.train --env CartPole-v1 --algorithm async_ppo:PPO --epochs 8
"""

from collections import Counter
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

import a3c
from a3c.algorithms import Loss, Rollout
from a3c.trainers import A3C, Counts, Mean, option


class PPO(A3C):
    class Options(A3C.Options):
        clip: float = option(0.2, "how far a probability's ratio may move from 1", within="(0, 1]")
        epochs: int = option(4, "the updates from each rollout", within="[1, 100]")

    defaults = {"all": {"update_per": "worker"}}  # noqa: RUF012
    metrics = A3C.metrics | {"ppo/share_clipped": Mean("ratios_clipped", per="loss_steps")}

    def step(self) -> Counts:
        rollout = self.collector.collect(self.algorithm)
        loss = self.loss_for(rollout)
        counts: Counter[str] = Counter()
        for epoch in range(self.config.epochs):
            if epoch:  # the weights have moved, by this worker's update and by the others'
                outputs = self.engine.unroll(rollout.observations, rollout.state, rollout.carried)
                rollout = replace(rollout, outputs=outputs)
            gradient = self.learner.gradient(loss, rollout)
            counts.update(self.learner.apply(gradient, self.context.learning_rate()))
        return dict(counts)

    def loss_for(self, played: Rollout) -> partial[Loss]:
        """Fix what all epochs share: the old policy's log-probabilities, the returns and the advantages."""
        old_outputs = torch.from_numpy(played.outputs[..., :-1])
        old_log_probs, _ = self.algorithm.policy.log_prob_and_entropy(old_outputs, torch.from_numpy(played.actions))
        returns, advantages = map(torch.from_numpy, self.algorithm.targets(old_log_probs, played))
        return partial(self.loss, old_log_probs=old_log_probs, returns=returns, advantages=advantages)

    def loss(
        self, outputs: Tensor, rollout: Rollout, *, old_log_probs: Tensor, returns: Tensor, advantages: Tensor
    ) -> Loss:
        """The outputs are [T, B, outputs], with the value last, and the other tensors [T, B]."""
        algorithm = self.algorithm
        actions = torch.from_numpy(rollout.actions)
        log_probs, entropies = algorithm.policy.log_prob_and_entropy(outputs[..., :-1], actions)
        ratios = (log_probs - old_log_probs).exp()
        clipped = ratios.clamp(1 - self.config.clip, 1 + self.config.clip)
        policy_loss = -torch.minimum(ratios * advantages, clipped * advantages).sum()
        value_loss = (returns - outputs[..., -1]).square().sum()
        entropy = entropies.sum()

        total = policy_loss + algorithm.value_weight * value_loss - algorithm.entropy_weight * entropy
        total = algorithm.with_bounds_penalty(total, outputs[..., :-1])
        sums = {
            "loss_steps": returns.numel(),
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
            "ratios_clipped": (ratios != clipped).sum().item(),
        }
        return Loss(total, sums)


if __name__ == "__main__":
    print(a3c.run(a3c.Config(env="CartPole-v1", algorithm="__main__:PPO", workers=2, steps=300_000, target_score=150)))

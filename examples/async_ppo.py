"""Asynchronous PPO (Schulman et al. 2017): each worker takes several clipped, lock-free steps on every rollout.

From this folder: python -m a3c.train --env CartPole-v1 --algorithm async_ppo:PPO --algorithm-kwargs epochs=8
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

import a3c
from a3c.algorithms import ActorCritic, Loss, Rollout
from a3c.config import Config
from a3c.trainers import A3C, Context, Counts, Mean, Metric, Trainer
from a3c.trainers.a3c import LOSS_SETTINGS, with_entropy_schedule
from envs import TaskSpec


class PPO(Trainer):
    settings = LOSS_SETTINGS  # the flags that it obeys, such as --gae-lambda
    options: ClassVar[Mapping[str, Any]] = {"clip": 0.2, "epochs": 4}  # which --algorithm-kwargs changes
    metrics: ClassVar[Mapping[str, Metric]] = {
        "loss/policy": Mean("policy_loss", per="loss_steps"),
        "loss/value": Mean("value_loss", per="loss_steps"),
        "loss/entropy": Mean("entropy", per="loss_steps"),
        "ppo/share_clipped": Mean("ratios_clipped", per="loss_steps"),
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        options = self.options_of(context.config)
        self.clip = options["clip"]
        self.epochs = options["epochs"]
        self.algorithm = self.make_algorithm(context.config, context.spec)
        self.engine = context.make_engine()
        self.collector = context.make_collector(self.engine)
        self.learner = context.make_learner(self.engine, together=True)  # one update for all of its lanes

    @classmethod
    def make_algorithm(cls, config: Config, spec: TaskSpec) -> ActorCritic:
        """PPO acts, and estimates advantages, as A3C does."""
        return A3C.make_algorithm(config, spec)

    def step(self) -> Counts:
        rollout = self.collector.collect(self.algorithm)
        loss = self.loss_for(rollout)
        counts: Counter[str] = Counter()
        for epoch in range(self.epochs):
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
        algorithm = with_entropy_schedule(self.algorithm, self.context)
        actions = torch.from_numpy(rollout.actions)
        log_probs, entropies = algorithm.policy.log_prob_and_entropy(outputs[..., :-1], actions)
        ratios = (log_probs - old_log_probs).exp()
        clipped = ratios.clamp(1 - self.clip, 1 + self.clip)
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

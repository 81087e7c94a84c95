"""Asynchronous PPO: every worker takes several epochs of clipped, lock-free steps on each of its own rollouts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import ClassVar

from a3c.algorithms import Rollout
from a3c.algorithms.ppo import AdvantageScale, Proximal, Targets
from a3c.algorithms.ppo_gradient import clipped_gradient, has_closed_form
from a3c.config import option
from a3c.engines.native.engine import NativeEngine
from a3c.rollouts.minibatches import Unit, minibatches
from a3c.trainers.actor_critic_parts import ActorCriticOptions, ActorCriticTrainer
from a3c.trainers.context import Context
from a3c.trainers.image_recipes import ATARI
from a3c.trainers.learner import Gradient
from a3c.trainers.metrics import Counts, Mean, Metric
from a3c.trainers.trainer import Defaults
from a3c.trainers.update_options import WHITENING
from envs import TaskSpec

# The loss is a sum, so a clip of 0.5 on the mean of 128 steps is 64 here.
_IMAGES = {
    "epochs": 2,
    "t_max": 32,
    "batch_size": 128,
    "gae_lambda": 0.8,
    "lr": 5e-4,
    "max_grad_norm": 64,
    "normalize_advantages": False,
}
_BATCH = {"steps": "10M", "least_lanes": 256, "epochs": 2}
_TEXTBOOK = {
    "normalize_advantages": True,
    "gae_lambda": 0.95,
    "value_bias": 0,
    "reward_memory": None,
    "action_floor": 0,
    "entropy_weight": 0.01,
}
_GAMES = _TEXTBOOK | {"gamma": 0.95, "batch_size": 256}


class PPO(ActorCriticTrainer):
    class Options(ActorCriticOptions):
        epochs: int = option(4, "the passes over each rollout", within="[1, 100]")
        batch_size: int = option(
            256, "the steps in a minibatch, or a worker's whole rollout if less", within="[1, 1e6]"
        )
        clip_range: float = option(
            0.2, "how far from 1 an action's ratio of probabilities earns a gain", within="(0, 10]"
        )
        normalize_advantages: bool = option(True, "centre the advantages, and divide them by their running deviation")
        whiten_gradients: bool = option(False, WHITENING)

    defaults: ClassVar[Defaults] = {
        "all": {
            "optimizer": "adam",
            "init": "he",
            "t_max": 64,
            "gamma": 0.99,
            "gae_lambda": 0.95,
        },
        "deepmind": {"model": "nature", "lr": 2.5e-4, "clip_range": 0.1, "max_grad_norm": 128, "steps": "10M"},
        "fast": ATARI | _IMAGES | {"lr": 1e-3, "gae_lambda": 0.7, "entropy_reference": 0.25},
        "pixels": _IMAGES,
        "control": {
            "t_max": 32,
            "batch_size": 128,
            "lr": 1e-3,
            "gamma": 0.995,
            "gae_lambda": 0.9,
            "value_bias": "auto",
            "reward_memory": 10_000,
            "action_floor": 0.3,
            "entropy_weight": 2e-4,
            "normalize_advantages": False,
        },
        "continuous": {
            "steps": "1M",
            "t_max": 128,
            "epochs": 5,
            "batch_size": 128,
            "lr": 6e-4,
            "gae_lambda": 0.8,  # with 0.95, the gain of a step forward is lost in the noise, and Ant stands still
            "entropy_weight": 0,
            "layer_norm": True,
            "whiten_gradients": True,
            "reward_memory": 100_000,
            "min_std": 0.2,  # the epochs would shrink the noise to nothing before a good gait is found
            "max_std": 0.8,
        },
        "batch": _BATCH | _TEXTBOOK | {"t_max": 16, "batch_size": 1024, "lr": 2e-3, "gamma": 0.99},
        "batch-continuous": _BATCH | {"t_max": 8, "batch_size": 256, "lr": 3e-3},
        "self-play": _GAMES | {"entropy_weight": 0.3, "final_entropy_weight": 0.02},
        "team": _GAMES,
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        **ActorCriticTrainer.metrics,
        "ppo/share_clipped": Mean("ratios_clipped", per="loss_steps"),
        "ppo/divergence": Mean("divergence", per="loss_steps"),
    }
    algorithm: Proximal

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.engine = context.make_engine()
        self.collector = context.make_collector(self.engine)
        self.learner = context.make_learner(self.engine, together=True)
        self.scale = AdvantageScale()
        self.unit: Unit = "lane" if self.engine.local.state_size else "stretch" if context.spec.is_image else "step"

    def step(self) -> Counts:
        config, context = self.config, self.context
        played = self.collector.collect(self.algorithm)
        began, updates_before = perf_counter(), context.clock.updates()
        targets = self.algorithm.fix_targets(played)
        if config.normalize_advantages:
            targets = targets._replace(advantages=self.scale.divide(targets.advantages, played.valid))
        self.engine.pull()  # the other workers have moved on, and the clip limits all that has changed since the play
        lr, counts = context.learning_rate(), Counter[str]()
        for _ in range(config.epochs):
            for index in minibatches(played.rewards.shape, config.batch_size, self.unit, context.rng):
                batch = played.take(*index, with_next_observations=bool(config.extra_loss))
                batch = replace(batch, outputs=self.engine.unroll(batch.observations, batch.state, batch.carried))
                gradient = self._gradient(batch, Targets(*(each[index] for each in targets)))
                counts.update(self.learner.apply(gradient, lr))
                context.beat()
        # Each update refreshes the private copy, so each of another worker's is missed by only one of ours.
        return {**counts, "lag": context.clock.updates() - updates_before, "update_seconds": perf_counter() - began}

    def _gradient(self, batch: Rollout, targets: Targets) -> Gradient:
        loss = partial(self.algorithm.clipped_loss, targets=targets)
        if has_closed_form(self.algorithm) and isinstance(self.engine, NativeEngine) and not self.config.extra_loss:
            return self.learner.known_gradient(loss, batch, *clipped_gradient(self.algorithm, batch, targets))
        return self.learner.gradient(loss, batch)

    @classmethod
    def make_algorithm(cls, config: Options, spec: TaskSpec) -> Proximal:  # type: ignore[override]
        common = vars(super().make_algorithm(config, spec))
        return Proximal(**common, clip_range=config.clip_range, centre_advantages=config.normalize_advantages)

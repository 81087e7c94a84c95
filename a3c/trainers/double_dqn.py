"""Double DQN (van Hasselt et al. 2016). Each worker has its own replay, and draws a batch for each lane's rollout."""

from dataclasses import replace
from time import perf_counter
from typing import ClassVar

import numpy as np

from a3c.algorithms import Rollout
from a3c.algorithms.masks import masked
from a3c.errors import BadInput
from a3c.models.model import Model
from a3c.rollouts.replay import Transitions, bytes_per_step
from a3c.rollouts.rewards import learning_rewards
from a3c.trainers.context import Context
from a3c.trainers.metrics import Counts
from a3c.trainers.q_parts import Exploration, QOptions, QTrainer, TargetNetwork
from a3c.trainers.replay_options import ReplayOptions
from a3c.trainers.trainer import Defaults, Memory
from envs import TaskSpec

_ON_IMAGES = {"t_max": 4, "replay_size": "200k", "replay_start": 10_000, "lr": 1e-4}


class DoubleDQN(QTrainer):
    class Options(ReplayOptions, QOptions):
        def conflicts(self) -> list[str]:
            missing = [] if self.target_every else ["Double DQN needs a target network: give --target-every"]
            return super().conflicts() + missing

    rule = "double-dqn"
    defaults: ClassVar[Defaults] = {
        "deepmind": {  # the Double DQN paper's, untuned
            "steps": "50M",
            "model": "nature",
            "t_max": 4,
            "target_every": 10_000,
            "final_epsilon": 0.1,
            "epsilon_steps": 62_500,  # 1M steps of 16 actor-learners
            "max_grad_norm": None,
            "lr": 2.5e-4,
            "anneal_lr": False,
            "rmsprop_alpha": 0.95,
            "rmsprop_eps": 0.01,
            "rmsprop_centered": True,
        },
        "fast": _ON_IMAGES,
        "pixels": _ON_IMAGES,
        "control": {
            "steps": "1M",
            "t_max": 4,
            "final_epsilon": 0.05,
            "epsilon_steps": 2000,
            "target_every": 1000,
            "replay_size": "20k",
            "replay_start": 1000,
        },
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        config, lanes = context.config, context.lanes.count
        self.algorithm = self.make_algorithm(config, context.spec)
        self.exploration = Exploration(config, context.lane_numbers, context.all_lanes)
        self.engine = context.make_engine()
        self.target = TargetNetwork(context)
        self.collector = context.make_collector(self.engine)
        self.learner = context.make_learner(self.engine)
        self.replay = context.make_replay(config.replay_size, life_loss_ends_return=config.life_loss_ends_return)
        self.least_steps = config.replay_start * lanes / context.all_lanes
        self.batch_shape = (config.batch_size, lanes)

    def step(self) -> Counts:
        steps = self.context.clock.steps()
        self.target.follow(steps)
        epsilons = self.exploration.epsilons(steps)
        played = self.collector.collect(replace(self.algorithm, epsilon=epsilons))
        counts = {"epsilon": played.total(np.broadcast_to(epsilons, played.rewards.shape))}

        began = perf_counter()
        self.replay.store(played)
        if self.replay.steps < self.least_steps:
            return counts
        drawn = self.replay.sample(self.batch_shape, self.context.rng)
        if drawn is None:
            return counts
        batch = self._as_rollout(drawn, played.faults)
        counts["forward_seconds"] = perf_counter() - began

        gradient = self.learner.gradient(self.algorithm.loss, batch)
        return counts | self.learner.apply(gradient, self.context.learning_rate())

    def _as_rollout(self, drawn: Transitions, faults: dict[int, str]) -> Rollout:
        """The replay holds what the task gave, so that old steps are seen through the newest statistics."""
        config, normalisers = self.context.config, self.context.normalisers
        normalise = normalisers.observation_map()
        observations = normalise(drawn.observations)
        following = normalise(drawn.next_observations)
        next_values = self.algorithm.value(
            outputs=masked(self.engine.forward(following).outputs, drawn.next_masks),
            target_outputs=masked(self.target.engine.forward(following).outputs, drawn.next_masks),
            actions=drawn.actions,
        )
        return Rollout(
            observations=observations,
            outputs=self.engine.forward(observations).outputs,  # the last pass, since the gradient is of this one
            actions=drawn.actions,
            rewards=learning_rewards(config, drawn.rewards, normalisers),
            discounts=drawn.goes_on * np.float32(config.gamma),
            next_values=next_values,
            carried=np.zeros(self.batch_shape, np.float32),
            masks=drawn.masks,
            drawn_next_observations=following,
            faults=faults,
        )

    @classmethod
    def check_budget(cls, config: Options) -> None:
        config.require_an_update()

    @classmethod
    def check_model(cls, config: Options, model: Model) -> None:
        if model.state_size:
            raise BadInput("double-dqn replays single steps, so it cannot train a network with a memory; n-step-q can")

    @classmethod
    def pass_steps(cls, config: Options) -> int:
        return max(config.t_max + 1, config.batch_size)

    @classmethod
    def memory(cls, config: Options, spec: TaskSpec, model: Model) -> Memory:
        replay = config.replay_size * bytes_per_step(spec)
        return super().memory(config, spec, model)._replace(replay=replay, replay_steps=config.replay_size)
